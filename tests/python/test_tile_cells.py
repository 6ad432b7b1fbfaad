"""Cells written in Tile, as layers for PyTorch and NumPy."""

import copy
import pickle
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.nn.utils.rnn import pack_padded_sequence

import anyrnn
import twins
from anyrnn.torch import TileLayer
from compare import assert_near, assert_same, randn
from loops import loop, random_controls

ROOT = Path(__file__).parents[2]
STEPS, BATCH, INPUT, HIDDEN = 6, 5, 7, 20
LSTM = """
function (X[N, I], Y[N, H], C[N, H], W[4*H, I], R[4*H, H], B[4*H], D[4*H]) -> (Y', C') {
    FromX[n, j : N, 4*H] = +(X[n, k] * W[j, k]);
    FromY[n, j : N, 4*H] = +(Y[n, k] * R[j, k]);
    Sums = FromX + B + FromY + D;
    In[n, j : N, H] = =(Sums[n, j]);
    Forget[n, j : N, H] = =(Sums[n, j + H]);
    New, Out = split(slice(Sums, 2*H, 2*H), 2);
    C' = sigmoid(Forget) * C + sigmoid(In) * tanh(New);
    Y' = sigmoid(Out) * tanh(C');
}"""


def stack_of_twins(twin, parameters, x, state, layers, directions, **controls):
    """The plain loop over each layer and direction. `state` and the result are the layer's."""
    joined = torch.cat(state, 2) if isinstance(state, tuple) else state
    finals = []
    for layer in range(layers):
        outputs = []
        for direction in range(directions):
            suffix = f"_l{layer}" + "_reverse" * direction
            own = {k.removesuffix(suffix): v for k, v in parameters.items() if k.endswith(suffix)}
            y, final = loop(
                lambda x, states, own=own: twin(SimpleNamespace(**own), x, *states),
                x,
                joined[len(finals)].split(HIDDEN, 1),
                reverse=direction == 1,
                **controls,
            )
            outputs.append(y)
            finals.append(torch.cat(final, 1))
        x = torch.cat(outputs, 2)
    first, rest = torch.stack(finals).tensor_split([HIDDEN], 2)
    return x, (first, rest) if isinstance(state, tuple) else first


def random_state(count, cells, dtype=torch.float64):
    """Positive, as sLSTM's normalizer is."""
    first, rest = (
        (randn(cells, BATCH, width).abs() + 0.5).to(dtype).detach().requires_grad_()
        for width in (HIDDEN, (count - 1) * HIDDEN)
    )
    return (first, rest) if count > 1 else first


def leaves(*members):
    return [each for m in members for each in (m if isinstance(m, tuple) else [m])]


def in_float64(tensor):
    return tensor.detach().double().requires_grad_()


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32])
@pytest.mark.parametrize("twin", twins.ALL, ids=lambda twin: twin.__name__)
def test_shipped_cell_equals_its_twin(twin, dtype, device):
    layer = TileLayer(twin.__name__, INPUT, HIDDEN, 2, bidirectional=True, dtype=dtype)
    for each in layer.parameters():  # so that gains and shifts count
        each.data += torch.randn_like(each) / 8
    x, state = randn(STEPS, BATCH, INPUT, dtype=dtype), random_state(twins.ALL[twin], 4, dtype)
    controls = random_controls(STEPS, BATCH)

    wide_x, *wide_state = map(in_float64, leaves(x, state))
    wide = {name: in_float64(each) for name, each in layer.named_parameters()}
    given = tuple(wide_state) if len(wide_state) > 1 else wide_state[0]
    assert_same(
        layer(x, state, **controls),
        stack_of_twins(twin, wide, wide_x, given, 2, 2, **controls),
        [*leaves(x, state), *layer.parameters()],
        [wide_x, *wide_state, *wide.values()],
    )


def test_slstm_is_stable_and_equals_its_unscaled_form(device):
    layer = TileLayer("slstm", INPUT, HIDDEN, dtype=torch.float64)
    x = randn(STEPS, BATCH, INPUT) * 100
    h, c, n = torch.zeros(3, BATCH, HIDDEN, dtype=torch.float64)
    for step in x:
        i, f, z, o = (step @ layer.W_l0.T + layer.B_l0 + h @ layer.R_l0.T).chunk(4, 1)
        c, n = f.sigmoid() * c + i.exp() * z.tanh(), f.sigmoid() * n + i.exp()
        h = o.sigmoid() * c / n
    assert_near(layer(x)[0][-1], h, 1e-10)
    assert_near(layer.float()(x.float())[0][-1], h, 1e-3)  # where exp(i) overflows


def test_contractions_make_torchs_lstm(device):
    options = {"batch_first": True, "bidirectional": True, "dtype": torch.float64}
    ours = TileLayer(LSTM, INPUT, HIDDEN, 2, **options)
    stock = torch.nn.LSTM(INPUT, HIDDEN, 2, **options)
    ours.load_state_dict(dict(zip(ours.state_dict(), stock.parameters(), strict=True)))
    x = randn(BATCH, STEPS, INPUT)
    assert_same(ours(x), stock(x), [x, *ours.parameters()], [x, *stock.parameters()])
    packed = pack_padded_sequence(x, [2, 6, 1, 4, 4], batch_first=True, enforce_sorted=False)
    assert_same(ours(packed), stock(packed), [])
    assert_same(ours(x[0]), stock(x[0]), [])


def test_a_float32_cell_can_cast_to_float32():
    cell = "function (X[N, I], Y[N, H], [[init(0.1)]] W[H]) -> (Y') { Y' = Y + W * %s; }"
    x = torch.ones(2, 1, 3)
    assert_near(TileLayer(cell % "as_float(X, 32)", 3, 3)(x)[0], x.cumsum(0) / 10, 1e-6)
    assert TileLayer(cell % "X", 3, 3, dtype=torch.float64).W_l0[0].item() == 0.1


def test_second_derivatives(device):
    layer = TileLayer("sru", 2, 3, dtype=torch.float64)
    assert torch.autograd.gradgradcheck(lambda x: layer(x)[0], randn(3, 2, 2))


def test_module_can_be_copied_frozen_and_compiled(device):
    layer = TileLayer("slstm", INPUT, HIDDEN)
    x = randn(STEPS, BATCH, INPUT, dtype=torch.float32)
    expected = layer(x)
    assert expected[1][1].shape == (1, BATCH, 3 * HIDDEN)
    assert repr(layer) == f"TileLayer({INPUT}, {HIDDEN})"
    assert_same(pickle.loads(pickle.dumps(layer))(x), layer(x), [x])
    assert_same(copy.deepcopy(layer).freeze()(x), expected, [])
    assert_same(torch.compile(layer, fullgraph=True, backend="aot_eager")(x), expected, [x])


def test_dropout_between_layers(device):
    layer = TileLayer("mingru", INPUT, HIDDEN, 2, dropout=1.0)
    x = randn(STEPS, BATCH, INPUT, dtype=torch.float32)
    assert torch.equal(layer(x)[0], layer(x + 1)[0])
    assert not torch.equal(layer.eval()(x)[0], layer(x + 1)[0])


def test_initial_values_follow_the_attributes_and_the_seed():
    first = TileLayer("indrnn", 50, 400)
    torch.manual_seed(0)
    assert torch.equal(TileLayer("indrnn", 50, 400).W_l0, first.W_l0)
    assert 0.049 < first.W_l0.max() <= 0.05 and -0.05 <= first.W_l0.min() < -0.049
    assert 0 <= first.U_l0.min() < 0.05 and 0.95 < first.U_l0.max() <= 1
    parameters = anyrnn.TileLayer("ligru", 3, 4).parameters
    assert (parameters["Gain_l0"] == 1).all() and (parameters["Shift_l0"] == 0).all()


@pytest.mark.parametrize("twin", [twins.slstm, twins.sru], ids=lambda twin: twin.__name__)
def test_numpy_layer_equals_the_twin(twin):
    layer = anyrnn.TileLayer(twin.__name__, INPUT, HIDDEN, 2, dtype=np.float64, seed=1)
    layer = pickle.loads(pickle.dumps(layer))
    parameters = {name: torch.tensor(p, requires_grad=True) for name, p in layer.parameters.items()}
    x, count = randn(STEPS, BATCH, INPUT), twins.ALL[twin]
    zeros = torch.zeros(2, BATCH, count * HIDDEN, dtype=torch.float64)
    state = tuple(zeros.tensor_split([HIDDEN], 2)) if count > 1 else zeros
    expected, _ = stack_of_twins(twin, parameters, x, state, 2, 1)
    expected.sum().backward()

    y, _, record = layer.forward(x.detach().numpy())
    gradients = layer.backward(record, np.ones_like(y))
    assert_near(torch.tensor(y), expected, 1e-12)
    assert_near(torch.tensor(gradients.input), x.grad, 1e-11)
    for name, gradient in gradients.parameters.items():
        assert_near(torch.tensor(gradient), parameters[name].grad, 1e-11)

    layer.freeze()
    carried = None
    for step in range(STEPS):
        y, carried = layer(x[step : step + 1].detach().numpy(), carried)
        assert_near(torch.tensor(y[0]), expected[step], 1e-12)


def test_cell_comes_from_a_name_a_file_text_or_a_function(tmp_path):
    for file in (ROOT / "cells").glob("*.tile"):
        assert anyrnn.cell_source(file.stem) == file.read_text()
    assert {file.stem for file in (ROOT / "cells").iterdir()} == {t.__name__ for t in twins.ALL}
    text = anyrnn.cell_source("sru")
    path = tmp_path / "my cell.tile"
    path.write_bytes(text.replace("\n", "\r\n").replace("    ", "\t").encode("utf-8-sig"))
    x = np.ones((2, 1, 3), np.float32)
    expected = anyrnn.TileLayer("sru", 3, 4, seed=0)(x)[0]
    for cell in (text, path, str(path), anyrnn.Function(text)):
        np.testing.assert_array_equal(anyrnn.TileLayer(cell, 3, 4, seed=0)(x)[0], expected)
    assert TileLayer(path, 3, 4)(torch.tensor(x))[0].shape == expected.shape

    path.write_text(text, "utf-16")
    with pytest.raises(ValueError, match=r"my cell\.tile looks like UTF-16"):
        TileLayer(path, 3, 4)
    with pytest.raises(ValueError, match="no cell 'srv' in Tile, expected one of indrnn"):
        TileLayer("srv", 3, 4)
    with pytest.raises(ValueError, match="peepholes is set"):
        anyrnn.TileLayer("sru", 3, 4, peepholes=True)


def test_the_tutorial_runs(tmp_path, monkeypatch):
    page = (ROOT / "docs/cells.md").read_text()
    monkeypatch.chdir(tmp_path)
    Path("mgu.tile").write_text(re.findall(r"```tile\n(.*?)```", page, re.S)[0])
    names = {}
    for snippet in re.findall(r"```python\n(.*?)```", page, re.S):
        exec(snippet, names)
    assert names["y"].shape == (50, 8, 256)
    assert all(each.grad.abs().sum() > 0 for each in names["layer"].parameters())
