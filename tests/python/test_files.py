"""Model files from Python, against the safetensors package and torch.nn."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save
from torch import nn
from torch.nn.utils import parametrizations, prune

import anyrnn
import anyrnn.torch
import cells
from anyrnn._model import find_layer
from anyrnn.torch import Recurrent
from cells import Lambda
from compare import assert_near, assert_same
from loops import loop
from test_recurrent import EXPRESSIONS

FILES = Path(__file__).parents[1] / "files"


@pytest.fixture
def path(tmp_path):
    with torch.no_grad():
        yield tmp_path / "a model é.safetensors"


def assert_loads_as(expected, x, source, *name, **options):
    assert_same(anyrnn.torch.load(source, *name, **options)(x)[0], expected, [])
    assert_same(torch.tensor(anyrnn.load(source, *name, **options)(x.numpy())[0]), expected, [])


STOCK = {
    "lstm": lambda: nn.LSTM(3, 5, 3, bidirectional=True),
    "lstm_projected": lambda: nn.LSTM(3, 8, 2, proj_size=2, bias=False).double(),
    "gru": lambda: nn.GRU(4, 3, 11),
    "rnn_relu": lambda: nn.RNN(3, 4, 2, nonlinearity="relu", bidirectional=True),
    "rnn_tanh": lambda: nn.RNN(4, 4),
}


def input_for(layer):
    return torch.randn(6, 2, layer.input_size, dtype=next(layer.parameters()).dtype)


@pytest.mark.parametrize("kind", STOCK)
@pytest.mark.parametrize("prefix", ["", "module.encoder.0.", "rnn_"])
def test_a_plain_file_loads_by_its_names(kind, prefix):
    layer = STOCK[kind]()
    x, head = input_for(layer), torch.randn(2, 3)
    file = save(layer.state_dict(prefix=prefix) | {prefix + "head.weight": head})
    assert_loads_as(layer(x)[0], x, file, cell=kind if "rnn" in kind else None)
    assert np.array_equal(anyrnn.load_tensors(file)[prefix + "head.weight"], head)


@pytest.mark.parametrize("kind", [nn.LSTMCell, nn.GRUCell, nn.RNNCell])
def test_torchs_cells_load_as_layers(kind, path):
    cell = kind(3, 4, nonlinearity="relu") if kind is nn.RNNCell else kind(3, 4)
    x, state, ys = input_for(cell), None, []
    for step in x:
        state = cell(step, state)
        ys.append(state[0] if kind is nn.LSTMCell else state)
    said = "rnn_relu" if kind is nn.RNNCell else None
    assert_loads_as(torch.stack(ys), x, save(cell.state_dict(prefix="a.")), cell=said)
    anyrnn.torch.save(cell, path)
    assert_loads_as(torch.stack(ys), x, path)
    cell.load_state_dict(load_file(path))


def test_what_names_cannot_tell_is_asked_for():
    gru = nn.GRU(3, 4)
    two = save(gru.state_dict(prefix="a.") | nn.RNN(3, 4).state_dict(prefix="b."))
    with pytest.raises(ValueError, match="2 layers: pass the name of one of 'a', 'b'"):
        anyrnn.load(two)
    with pytest.raises(ValueError, match=r"layer 'b': .* pass rnn_tanh or rnn_relu as the cell"):
        anyrnn.load(two, "b")
    x = input_for(gru)
    assert_loads_as(gru(x)[0], x, two, "a")
    with pytest.raises(ValueError, match="may be a cell with other equations: pass lstm"):
        anyrnn.load(save(cells.LayerNormLSTM(3, 4).state_dict(prefix="cell.")))


@pytest.mark.parametrize("names", [["weight_hh_l0"], ["bias_ih_l0", "bias_hh_l0"]])
@pytest.mark.parametrize("change", [prune.identity, parametrizations.weight_norm])
def test_computed_parameters_are_saved_and_never_guessed(names, change, path):
    layer = nn.GRU(3, 4)
    for name in names:
        change(layer, name)
    with pytest.raises(ValueError, match=r"no tensor|has no place"):
        anyrnn.load(save(layer.state_dict()))
    x = input_for(layer)
    for parameter in layer.parameters():  # as an optimizer's step would
        parameter *= 2
    anyrnn.torch.save(layer, path)
    assert_loads_as(layer(x)[0], x, path)


@pytest.mark.parametrize("kind", STOCK)
def test_pytorch_reads_what_we_save(kind, path):
    def model():
        return nn.ModuleDict({"rnn": STOCK[kind](), "norm": nn.BatchNorm1d(3)})

    ours, theirs = anyrnn.torch.convert(model()), model()
    ours.rnn.batch_first = theirs.rnn.batch_first = True
    anyrnn.torch.save(ours, path, metadata={"note": 'a "b"\n'})
    theirs.load_state_dict(load_file(path))
    x = input_for(theirs.rnn)
    assert_loads_as(theirs.rnn(x)[0], x, path)
    with safe_open(path, "pt") as file:
        assert file.metadata()["note"] == 'a "b"\n'
        assert file.metadata()["anyrnn.format"] == "1"


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_types_are_kept_or_converted(dtype, path):
    layer = nn.GRU(3, 4).to(dtype)
    anyrnn.torch.save(layer, path)
    kept = anyrnn.torch.load(path).weight_hh_l0
    assert kept.dtype == dtype and torch.equal(kept, layer.weight_hh_l0)
    assert torch.equal(anyrnn.torch.load(path, dtype=torch.float32).weight_hh_l0, kept.float())
    for arrays in (anyrnn.load(path).parameters, anyrnn.load_tensors(path)):
        assert np.array_equal(arrays["weight_hh_l0"], kept.double())
    assert anyrnn.load(path, dtype=np.float64).dtype == np.float64


@pytest.mark.parametrize(
    "make",
    [
        lambda: anyrnn.LSTM(3, 3, 2, skip_input=True, peepholes=True, cell_clip=(0, 0.1)),
        lambda: anyrnn.LSTM(3, 4, coupled_gates=True, gate_clip=0.3, bias="recurrent"),
        lambda: anyrnn.GRU(3, 4, reset_before=True, reverse=True, batch_first=True, dtype="f8"),
        lambda: anyrnn.RNN(3, 4, activations=[("elu", 0), "hard_sigmoid"], bidirectional=True),
        lambda: anyrnn.GRU(3, 4, 2, dropout=0.5, recurrent_dropout=0.25, dtype="f2"),
        lambda: anyrnn.TileLayer("slstm", 3, 4, 2, bidirectional=True),
    ],
)
def test_numpy_layers_keep_their_options(make, path):
    layer, x = make(), np.random.default_rng(0).normal(size=(5, 2, 3))
    anyrnn.save(
        {"a.b": layer, "steps": 7, "table": np.arange(6, dtype=">i2").reshape(2, 3).T}, path
    )
    results = [each(x, training=True, seed=1)[0] for each in (layer, anyrnn.load(path))]
    assert np.array_equal(*results) and results[0].dtype == results[1].dtype
    assert load_file(path)["table"].tolist() == [[0, 3], [1, 4], [2, 5]]
    assert load_file(path)["steps"].shape == ()


def test_pytorch_takes_one_bias_and_names_what_it_lacks(path):
    layer, x = anyrnn.GRU(3, 4, bias="recurrent"), torch.randn(5, 2, 3)
    anyrnn.save(layer, path)
    assert_loads_as(torch.tensor(layer(x.numpy())[0]), x, path)
    anyrnn.save(anyrnn.GRU(3, 4, reset_before=True), path)
    with pytest.raises(NotImplementedError, match=r"has reset_before, which .* lacks"):
        anyrnn.torch.load(path)


def test_what_could_not_be_loaded_is_not_saved(path):
    layer, module = anyrnn.GRU(3, 4), nn.GRU(3, 4)
    for save_file, contents in (anyrnn.save, layer), (anyrnn.torch.save, module):
        with pytest.raises(ValueError, match=r"metadata has the key 'anyrnn\.version'"):
            save_file(contents, path, metadata={"anyrnn.version": "2"})
    with pytest.raises(ValueError, match=r"'rnn\.weight_ih_l1' has no place"):
        anyrnn.save({"rnn": layer, "rnn.weight_ih_l1": np.ones(2)}, path)
    module.register_buffer("weight_ih_l1", torch.ones(2))
    with pytest.raises(ValueError, match="'weight_ih_l1' has no place"):
        anyrnn.torch.save(module, path)
    assert not path.exists()


def test_the_file_of_format_1_still_runs():
    file = FILES / "format1.safetensors"
    tensors = anyrnn.load_tensors(file)
    for name in ("stack", "variant", "written", "traced"):
        y, _ = anyrnn.load(file, name, batch_first=False)(tensors["input"])
        np.testing.assert_allclose(y, tensors[f"output_of_{name}"], atol=1e-6)


# The cell, the dtype and the options of each layer, whose keys format1.safetensors lacks.
STORED_OPTIONS = {
    "": (
        "lstm",
        "float32",
        {"num_layers": 2, "skip_input": True, "peepholes": True, "coupled_gates": True}
        | {"dropout": 0.25, "recurrent_dropout": 0.125, "cell_clip": (-0.25, 0.5)},
    ),
    "cell": ("rnn_tanh", "float32", {}),
    "relu": ("rnn_relu", "float32", {"bias": "recurrent", "reverse": True}),
    "six": (
        "lstm",
        "float32",
        {"bidirectional": True, "bias": False}
        | {
            "activations": [
                ("sigmoid",),
                ("tanh",),
                ("relu",),
                ("affine", 0.5, 0.25),
                ("leaky_relu", 0.125),
                ("thresholded_relu", 0.0625),
            ]
        },
    ),
    "five": (
        "lstm",
        "float32",
        {"bidirectional": True, "bias": "input"}
        | {
            "activations": [
                ("hard_sigmoid", 0.25, 0.5),
                ("scaled_tanh", 1.5, 0.75),
                ("elu", 0.5),
                ("softsign",),
                ("softplus",),
                ("tanh",),
            ]
        },
    ),
    "states": ("tile", "float32", {}),
    "typed": ("tile", "float64", {}),
}


@pytest.mark.parametrize("name", STORED_OPTIONS)
def test_the_other_options_of_format_1_still_mean_the_same(name):
    file = FILES / "format1_options.safetensors"
    found, tensors = find_layer(file, name, None, None), anyrnn.load_tensors(file)
    cell = found.cell if isinstance(found.cell, str) else "tile"
    assert (cell, found.dtype, found.options) == STORED_OPTIONS[name]
    y, state = anyrnn.load(file, name)(tensors["input"])
    np.testing.assert_allclose(y, tensors[f"output_of_{name}"], atol=1e-5)
    if name == "states":
        np.testing.assert_allclose(state[1], tensors["later_states"], atol=1e-5)


def side_by_side(tensors):
    tensors = tensors if isinstance(tensors, tuple) else [tensors]
    return torch.cat([each.reshape(*each.shape[:2], -1).double() for each in tensors], 2)


def assert_travels(cell, xs, state, path, reverse=False):
    """The saved text has all inputs side by side, and likewise the outputs and the later states."""
    layer = Recurrent(cell, reverse=reverse)
    layer(xs, state)
    anyrnn.torch.save(layer, path)
    ys, last = loop(cell, xs, state, reverse=reverse)

    def paired(states):
        first, *rest = (each[None] for each in states)
        return [side_by_side(first), *([side_by_side(tuple(rest))] if rest else [])]

    given = [each.numpy() for each in paired(state)]
    y, final = anyrnn.load(path)(side_by_side(xs).numpy(), given if len(given) > 1 else given[0])
    results = [y, *(final if len(given) > 1 else [final])]
    for ours, theirs in zip(results, [side_by_side(ys), *paired(last)], strict=True):
        assert_near(torch.tensor(ours), theirs, 1e-12)


@pytest.mark.parametrize("kind", cells.ALL)
def test_a_traced_cell_travels_as_tile(kind, path):
    cell = kind(3, 6).double().eval()
    state = tuple(torch.randn(2, width).double() for width in cell.widths)
    assert_travels(cell, torch.randn(4, 2, 3).double(), state, path, reverse=kind is cells.SRU)
    assert Recurrent(cell).load_state_dict(load_file(path), strict=False).missing_keys == []


@pytest.mark.parametrize("expression", EXPRESSIONS, ids=range(len(EXPRESSIONS)))
def test_every_traced_operation_travels(expression, path):
    def step(m, x, state):
        y = expression(m, x + state[0])
        return y, (y.tanh(),)

    cell = Lambda(step, v=torch.randn(12), w=torch.randn(12, 12) / 4).double()
    assert_travels(cell, torch.randn(2, 4, 12).double(), (torch.randn(4, 12).double(),), path)


def test_traced_structures_and_odd_numbers_travel(path):
    def step(m, x, state):
        vector, is_on = x
        matrix = state[0] * m.decay + vector[:, :, None] * vector[:, None, :2]
        capped = vector.masked_fill(is_on[:, None], -math.inf).exp().clamp(max=math.inf)
        lost = torch.full_like(vector, math.nan).isnan().double() * 1e-300 * 1e300
        return (capped + lost, matrix), (matrix, torch.ones_like(state[1]) / 3)

    cell = Lambda(step, decay=torch.tensor(0.9)).double()
    xs = torch.randn(4, 5, 3).double(), torch.rand(4, 5) < 0.5
    assert_travels(cell, xs, (torch.randn(5, 3, 2).double(), torch.randn(5, 7).double()), path)


def test_what_cannot_be_saved_leaves_the_old_file(path):
    class Own(nn.GRUCell):
        def forward(self, x, h):
            return super().forward(x, h) * 2

    path.write_text("old")
    layer = Recurrent(cells.ZoneoutLSTM(3, 4))
    with pytest.raises(RuntimeError, match="has not been traced"):
        anyrnn.torch.save(layer, path)
    layer(torch.randn(2, 1, 3), (torch.zeros(1, 4),) * 2)
    with pytest.raises(NotImplementedError, match=r"call eval\(\) first"):
        anyrnn.torch.save(layer, path)
    with pytest.raises(NotImplementedError, match="a forward of its own"):
        anyrnn.torch.save(Own(3, 4), path)
    with pytest.raises(TypeError, match="dtype complex128"):
        anyrnn.save({"a": 1j}, path)
    with pytest.raises(OSError, match="Not a directory"):
        anyrnn.save({}, path / "a")
    assert path.read_text() == "old"
    anyrnn.torch.save(layer.eval(), path)
    assert anyrnn.torch.load(path)(torch.randn(2, 1, 3))[0].shape == (2, 1, 4)


def image(header, data_bytes=0):
    text = header.encode() if isinstance(header, str) else json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + bytes(data_bytes)


def tensor(shape, start, end):
    return {"dtype": "F32", "shape": shape, "data_offsets": [start, end]}


DAMAGED = {
    "has only 0 bytes": b"",
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\n",
    "not a safetensors file; anyrnn-convert": b"PK\3\4" + bytes(20),
    "claims 18446744073709551615 bytes": b"\xff" * 8 + b"{}",
    "not valid JSON: Expecting": image('{"a":'),
    "not valid JSON: maximum recursion": image('{"a":' + "[" * 100_000),
    "two entries named 'a'": image('{"a":1,"a":2}'),
    "has no dtype": image({"a": 3}),
    "not a string": image({"__metadata__": {"a": 1}}),
    "no valid data_offsets": image({"a": {"dtype": "F32", "shape": []}}),
    "bad shape": image({"a": tensor([-1], 0, 4)}, 4),
    "do not fit": image({"a": tensor([2**32, 2**32], 0, 0)}),
    "truncated: the tensors take": image({"a": tensor([2**48], 0, 2**50)}, 4),
    "too long": image({"a": tensor([1], 0, 4)}, 5),
    "overlap": image({"a": tensor([1], 0, 4), "b": tensor([1], 0, 4)}, 4),
    "no recurrent layer": image({}),
}


@pytest.mark.parametrize("words", DAMAGED)
def test_a_damaged_file_gets_its_cause(words, path):
    path.write_bytes(DAMAGED[words])
    with pytest.raises(ValueError, match=f"a model é.*{words}"):
        anyrnn.load(path)


def test_a_tensor_of_an_unknown_type_is_no_obstacle():
    narrow = torch.zeros(12, dtype=torch.float8_e4m3fn)
    state = nn.GRU(3, 4).state_dict()
    assert anyrnn.load(save(state | {"a": narrow})).flat.size == 108
    with pytest.warns(match="left out, since anyrnn lacks their dtype: a"):
        assert anyrnn.load_tensors(save(state | {"a": narrow})).keys() == state.keys()
    with pytest.raises(ValueError, match="bias_ih_l0"):
        anyrnn.load(save(state | {"bias_ih_l0": narrow, "bias_hh_l0": narrow.clone()}))
