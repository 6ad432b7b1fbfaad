"""anyrnn.Network and anyrnn.Stream. The C tests have the arithmetic."""

import copy

import numpy as np
import pytest
import torch

import anyrnn
import anyrnn.torch

X = np.random.default_rng(0).uniform(-1, 1, (30, 12)).astype(np.float32)


def distance(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
@pytest.mark.parametrize(
    ("weights", "least", "most"),
    [("float32", 0, 1e-5), ("float16", 1e-5, 1e-3), ("int8", 1e-4, 2e-2)],
)
def test_steps_and_blocks_equal_pytorch(kind, weights, least, most):
    torch.manual_seed(0)
    module = getattr(torch.nn, kind)(12, 20, 2).requires_grad_(False)
    layer = getattr(anyrnn, kind)(12, 20, 2)
    layer.load(module.state_dict())
    expected, final = module(torch.from_numpy(X))

    stream = anyrnn.Stream(anyrnn.Network(layer, weights))
    y = np.vstack([stream(X[0]), stream(X[1:1]), stream(X[1:17]), *map(stream, X[17:].tolist())])
    assert least <= distance(y, expected.numpy()) < most
    assert distance(np.stack(stream.state), torch.stack(tuple(final)).numpy()) < most
    stream.reset()
    assert np.array_equal(stream(np.asfortranarray(X, np.float64)), y)


def test_a_tile_cell_streams_from_a_given_state():
    layer = anyrnn.TileLayer("slstm", 12, 8, dtype=np.float64, seed=1)
    expected = layer(X[:, None])[0][:, 0]
    hidden, cell = layer(X[:10, None])[1]
    network = anyrnn.Network(layer)
    layer.flat[...] = 0
    resumed, fresh = anyrnn.Stream(network), anyrnn.Stream(network)
    del network, layer
    resumed.state = hidden[:, 0], cell[:, 0]
    assert distance(resumed(X[10:]), expected[10:]) < 1e-5
    assert distance(fresh(X), expected) < 1e-5


class Leaky(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = torch.nn.Linear(12 + 8, 8)

    def forward(self, x, h):
        h = 0.75 * h + torch.tanh(self.mix(torch.cat([x, h], 1)))
        return h, h


def test_a_cell_traced_from_pytorch_streams_from_its_file(tmp_path):
    torch.manual_seed(0)
    cell, h = Leaky().requires_grad_(False), torch.zeros(1, 8)
    layer = anyrnn.torch.Recurrent(cell)
    layer(torch.from_numpy(X[:, None]), h)
    anyrnn.torch.save(layer, tmp_path / "leaky.safetensors")
    stream = anyrnn.Stream(anyrnn.Network(anyrnn.load(tmp_path / "leaky.safetensors")))
    for x in X:
        h = cell(torch.from_numpy(x[None]), h)[1]
        assert distance(stream(x), h[0].numpy()) < 1e-5


def test_a_frozen_layer_gives_its_frozen_parameters():
    layer = anyrnn.RNN(12, 8, seed=1)
    layer.freeze()
    layer.flat[...] = 0
    assert distance(anyrnn.Stream(anyrnn.Network(layer))(X), layer(X[:, None])[0][:, 0]) < 1e-5


def test_mistakes_are_named():
    network = anyrnn.Network(anyrnn.LSTM(12, 8))
    stream = anyrnn.Stream(network)
    with pytest.raises(ValueError, match="bidirectional, expected a forward one"):
        anyrnn.Network(anyrnn.GRU(2, 2, bidirectional=True))
    with pytest.raises(ValueError, match="weights is 'int4', expected one of"):
        anyrnn.Network(anyrnn.GRU(2, 2), "int4")
    with pytest.raises(TypeError, match="layer is a Linear"):
        anyrnn.Network(torch.nn.Linear(2, 2))
    with pytest.raises(TypeError, match="network is a GRU"):
        anyrnn.Stream(anyrnn.GRU(2, 2))
    with pytest.raises(ValueError, match=r"x has shape \(30, 1, 12\), expected \(30, 12\)"):
        stream(X[:, None])
    with pytest.raises(TypeError, match="expected a pair"):
        stream.state = np.zeros((1, 8))
    with pytest.raises(ValueError, match=r"cell state has shape \(8,\), expected \(1, 8\)"):
        stream.state = np.ones((1, 8)), np.ones(8)
    with pytest.raises(TypeError, match="can't be copied"):
        copy.deepcopy(stream)
    assert not np.any(stream.state)
