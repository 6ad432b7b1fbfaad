"""The NumPy layers, against torch.nn and against plain formulas."""

import concurrent.futures
import copy
import gc
import pickle
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import anyrnn

random = np.random.default_rng(0)


def layer_and_input(kind=anyrnn.LSTM, **options):
    return kind(5, 5, dtype=np.float64, seed=1, **options), random.normal(size=(6, 3, 5))


def twin_of(layer, kind, **options):
    twin = kind(5, 5, dtype=torch.float64, **options)
    twin.load_state_dict({name: torch.tensor(array) for name, array in layer.parameters.items()})
    return twin


def test_bfloat16_of_ml_dtypes():
    exact, x = layer_and_input()
    narrow = anyrnn.LSTM(5, 5, dtype=ml_dtypes.bfloat16)
    narrow.load(exact.parameters)
    y, wanted = narrow(x)[0], exact(x)[0]
    assert y.dtype == ml_dtypes.bfloat16
    assert np.linalg.norm(y.astype(np.float64) - wanted) < 2e-2 * np.linalg.norm(wanted)


def test_numpy_is_the_only_requirement():
    code = "import anyrnn, sys; anyrnn.GRU(2, 3)([[[1, 2]]]); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("LSTM", {"num_layers": 2, "bidirectional": True, "proj_size": 3}),
        ("GRU", {"batch_first": True, "bias": False}),
        ("RNN", {"nonlinearity": "relu", "num_layers": 3}),
    ],
)
def test_forward_and_backward_equal_torch(name, options, device_name):
    layer, x = layer_and_input(getattr(anyrnn, name), device=device_name, **options)
    twin = twin_of(layer, getattr(torch.nn, name), **options)
    state = layer(x)[1]
    y, final, record = layer.forward(x, state)
    gradients = layer.backward(record, np.cos(y), final)

    states = [torch.tensor(s, requires_grad=True) for s in (state if name == "LSTM" else [state])]
    tx = torch.tensor(x, requires_grad=True)
    ty, last = twin(tx, states if name == "LSTM" else states[0])
    (ty.sin().sum() + sum(s.square().sum() / 2 for s in last)).backward()
    assert_allclose(y, ty.detach(), atol=1e-13)
    assert_allclose(gradients.input, tx.grad, atol=1e-13)
    for ours, theirs in zip(
        gradients.state if name == "LSTM" else [gradients.state], states, strict=True
    ):
        assert_allclose(ours, theirs.grad, atol=1e-13)
    for key, parameter in twin.named_parameters():
        assert_allclose(gradients.parameters[key], parameter.grad, atol=1e-12)


def test_every_lstm_option_reaches_the_library(device_name):
    layer, x = layer_and_input(
        device=device_name,
        reverse=True,
        bias="recurrent",
        skip_input=True,
        peepholes=True,
        coupled_gates=True,
        gate_clip=1.5,
        cell_clip=(-0.3, 0.4),
        activations=["hard_sigmoid", ("scaled_tanh", 2, 0.5), "softsign"],
    )
    p = layer.parameters
    assert list(p) == ["weight_hh_l0", "bias_hh_l0", "peephole_l0"]
    h = c = np.zeros((3, 5))
    look_i, _, look_o = np.split(p["peephole_l0"], 3)
    for step in x[::-1]:
        i, _, g, o = np.split(np.tile(step, 4) + h @ p["weight_hh_l0"].T + p["bias_hh_l0"], 4, 1)
        i = 0.2 * np.clip(i + look_i * c, -1.5, 1.5) + 0.5
        c = np.clip((1 - i) * c + i * 2 * np.tanh(0.5 * np.clip(g, -1.5, 1.5)), -0.3, 0.4)
        h = (0.2 * np.clip(o + look_o * c, -1.5, 1.5) + 0.5) * c / (1 + abs(c))
    assert_allclose(layer(x)[0][0], h, atol=1e-14)


def test_reset_before():
    layer, x = layer_and_input(anyrnn.GRU, reset_before=True, bias=False)
    w, u = (np.split(each, 3) for each in layer.parameters.values())
    h = np.zeros((3, 5))
    for step in x:
        r, z = (1 / (1 + np.exp(-step @ w[i].T - h @ u[i].T)) for i in (0, 1))
        h = z * h + (1 - z) * np.tanh(step @ w[2].T + (r * h) @ u[2].T)
    assert_allclose(layer(x)[1][0], h, atol=1e-14)


def test_lengths_masks_resets_and_packed_input():
    layer, x = layer_and_input(anyrnn.GRU)
    layer.freeze()  # the same bits for any sizes
    lengths = np.array([6, 4, 0])
    real = np.arange(6)[:, None] < lengths
    y, h = layer(x, lengths=lengths)
    assert_array_equal(y[:4, 1], layer(x[:4, 1:2])[0][:, 0])
    assert not y[~real].any()
    assert_array_equal(layer(x, mask=real)[0], y)
    packed, packed_h = layer(x[real], lengths=lengths, packed=True)
    assert_array_equal(packed, y[real])
    assert_array_equal(packed_h, h)
    reset = np.zeros((6, 3), bool)
    reset[1] = True
    assert_array_equal(layer(x, reset=reset)[0][1:], layer(x[1:])[0])


def mix(word, steps, bits):
    for shift, factor in steps:
        word = (word ^ word >> shift) * factor % 2**bits
    return word


def uniform(seed, stream, row, column):
    """The formula of docs/graph.md."""
    wide = [(30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)]
    narrow = [(16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)]
    golden = 0x9E3779B97F4A7C15
    key = mix(
        (mix((seed + (stream + 1) * golden) % 2**64, wide, 64) + row * golden) % 2**64, wide, 64
    )
    word = mix((key + column * 0x9E3779B9) % 2**32, narrow, 32)
    return (mix(word ^ key >> 32, narrow, 32) >> 8) / 2**24


def test_recurrent_dropout_drops_the_same_units_at_every_step(device_name):
    layer, x = layer_and_input(anyrnn.RNN, device=device_name, recurrent_dropout=0.4, bias=False)
    w, u = (torch.tensor(each, requires_grad=True) for each in layer.parameters.values())
    kept = torch.tensor([[uniform(7, 0, n, j) >= 0.4 for j in range(5)] for n in range(3)])
    h = torch.zeros(3, 5, dtype=torch.float64)
    for step in torch.tensor(x):
        h = torch.tanh(step @ w.T + (h * kept / 0.6) @ u.T)
    h.sum().backward()
    _, final, record = layer.forward(x, training=True, seed=7)
    assert_allclose(final[0], h.detach(), atol=1e-14)
    gradients = layer.backward(record, None, np.ones_like(final))
    assert_allclose(gradients.parameters["weight_hh_l0"], u.grad, atol=1e-13)
    assert not np.allclose(layer(x)[1], final)


def test_only_the_gradients_asked_for_and_adding_to_them():
    layer, x = layer_and_input()
    y, _, record = layer.forward(x)
    everything = layer.backward(record, y)
    sums = {"bias_ih_l0": np.ones(20)}
    some = layer.backward(record, y, wrt=["bias_ih_l0"], add_to=sums)
    assert (some.input, some.state, list(some.parameters)) == (None, None, ["bias_ih_l0"])
    assert_array_equal(sums["bias_ih_l0"], 1 + everything.parameters["bias_ih_l0"])


def test_a_tape_outlives_the_collection_of_a_cycle_that_held_it():
    layer, x = layer_and_input()
    cycle = [layer.forward(x)]
    cycle.append(cycle)
    del cycle
    gc.collect()
    first, second = layer.forward(x), layer.forward(x * 2)
    assert first[2]._call.tape != second[2]._call.tape
    assert_array_equal(
        layer.backward(first[2], x).input, layer.backward(layer.forward(x)[2], x).input
    )


def test_freezing_loading_and_copying(device_name):
    layer, x = layer_and_input(device=device_name)
    before = layer(x)[0]
    layer.freeze()
    layer.flat[:] = 0
    for each in (layer, copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        assert_array_equal(each(x)[0], before)
    layer.load(layer.parameters)
    assert not layer(x)[0].any()


def test_the_cuda_options_reach_the_library(gpu, tmp_path):
    x = random.normal(size=(6, 64, 256))
    options = {"seed": 1, "device": "cuda", "schedules": "steps", "cache": tmp_path}
    strict, rounded = (anyrnn.GRU(256, 256, tf32=tf32, **options)(x)[0] for tf32 in (False, True))
    assert 0 < np.linalg.norm(rounded - strict) < 2e-3 * np.linalg.norm(strict)
    assert any(tmp_path.iterdir())
    with pytest.raises(ValueError, match="sideways"):
        anyrnn.GRU(5, 5, device="cuda", schedules="sideways")


def test_assignments_reach_the_layer():
    layer, _ = layer_and_input()
    layer.flat *= 0
    layer.parameters["bias_hh_l0"] += 1
    layer.parameters["bias_ih_l0"] = np.full(20, 2)
    assert layer.flat.sum() == 60


def test_freezing_beside_running_calls_and_waiting_records():
    layer, x = layer_and_input()
    expected, _, record = layer.forward(x)
    gradient = layer.backward(record, x).input
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        results = pool.map(lambda _: layer(x)[0], range(300))
        for _ in range(300):
            layer.freeze()
        assert all(np.array_equal(each, expected) for each in results)
    assert_array_equal(layer.backward(record, x).input, gradient)


def test_any_byte_order_and_strides():
    layer, x = layer_and_input()
    assert_array_equal(layer(np.asfortranarray(x).astype(">f8"))[0], layer(x)[0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f, x: f(x[..., :4]), r"x has shape \(6, 3, 4\), expected \(6, 3, 5\)"),
        (lambda f, x: f(x[0]), "expected 3 axes"),
        (lambda f, x: f(x * 1j), "x has dtype complex128"),
        (lambda f, x: f(x, x), "expected a pair"),
        (lambda f, x: f(x, lengths=[1, 7, 1]), r"lengths\[1\] is 7, expected 0 to 6"),
        (lambda f, x: f(x, lengths=[1.5, 1, 1]), "lengths has dtype float64"),
        (lambda f, x: f(x, mask=np.ones((3, 6))), r"mask has shape \(3, 6\), expected \(6, 3\)"),
        (lambda f, x: f.load({}), "lacks or adds bias_hh_l0"),
        (lambda f, x: anyrnn.GRU(5, 5, peepholes=True), "peepholes is set but cell is gru"),
        (lambda f, x: anyrnn.GRU(5, 5, activations=["swish"]), "activation is 'swish'"),
        (lambda f, x: anyrnn.GRU(5, 5, dtype=int), "dtype is 'int64'"),
        (lambda f, x: anyrnn.GRU(5, 5, recurrent_dropout=2), "recurrent_dropout is 2"),
    ],
)
def test_errors_name_the_cause(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(*layer_and_input())
