"""anyrnn-convert, against PyTorch, ONNX Runtime, and what Keras gave for files that it wrote."""

import argparse
import json
import os
import pickle
import shutil
import zipfile
from pathlib import Path

import h5py
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx import helper, numpy_helper
from safetensors.torch import load_file, save_file
from torch import nn

import anyrnn
from anyrnn._convert import main

FILES = Path(__file__).parents[1] / "files"


@pytest.fixture
def convert(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*options, file="in", status=0):
        Path("out").write_text("old")
        returned = main([str(file), "out", *options])
        said = "".join(capsys.readouterr())
        assert returned == status, said
        assert (Path("out").read_bytes() == b"old") == bool(status)
        return said

    with torch.no_grad():
        yield run


def assert_gives(expected, x, name=None, **options):
    y, _ = anyrnn.load("out", name, **options)(np.asarray(x))
    np.testing.assert_allclose(y, expected, atol=2e-6, rtol=1e-5)


# ---- PyTorch


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn = nn.LSTM(3, 4, 2, bidirectional=True)
        self.plain = nn.RNN(3, 4, nonlinearity="relu")
        self.head = nn.Linear(8, 2)

    def forward(self, x):
        return self.head(self.rnn(x)[0])


@pytest.mark.parametrize("is_zip", [True, False])
def test_a_training_checkpoint(convert, is_zip):
    model, x = Model(), torch.randn(5, 2, 3)
    state = model.state_dict(prefix="module.")
    state["module.rnn.weight_ih_l0"] = model.rnn.weight_ih_l0.T.contiguous().T
    state["module.rnn.bias_ih_l0"] = torch.cat([torch.ones(7), model.rnn.bias_ih_l0])[7:]
    extras = {"args": argparse.Namespace(a={1}), "best": np.float64(1), "steps": torch.tensor(3)}
    extras["self"] = extras
    torch.save({"state_dict": state, **extras}, "in", _use_new_zipfile_serialization=is_zip)
    assert "pass rnn_tanh or rnn_relu as the cell (--cell" in convert(status=1)
    said = convert("--cell", "plain=rnn_relu", "--keep", "head.w*")
    assert "found 'rnn': lstm 3 -> 4, float32, num_layers=2, bidirectional=True" in said
    assert "left out tensor head.bias" in said and "left out tensor rnn" not in said
    assert_gives(model.rnn(x)[0], x, "rnn")
    assert_gives(model.plain(x)[0], x, "plain")
    assert Model().load_state_dict(load_file("out"), strict=False).missing_keys == ["head.bias"]
    assert torch.equal(load_file("out")["head.weight"], model.head.weight)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("form", ["module", "old module", "safetensors"])
def test_other_forms_of_checkpoint(convert, form):
    model, x = Model(), torch.randn(5, 2, 3)
    if form == "safetensors":
        save_file(model.state_dict(prefix="_orig_mod.module."), "in")
    else:
        torch.save(model, "in", _use_new_zipfile_serialization=form == "module")
    convert(*[] if "module" in form else ["--cell", "rnn_relu"])
    assert_gives(model.rnn(x)[0], x, "rnn")
    assert_gives(model.plain(x)[0], x, "plain")


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_a_cell_keeps_its_type(convert, dtype):
    cell = nn.GRUCell(3, 4).to(dtype)
    torch.save(cell.state_dict(keep_vars=True), "in")
    assert "left out" not in convert()
    converted = load_file("out")["weight_hh_l0"]
    assert converted.dtype == dtype and torch.equal(converted, cell.weight_hh)


def test_nothing_that_a_pickle_names_is_run(convert):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, ("made",)

    torch.save({"model": nn.GRU(3, 4).state_dict(), "hook": MakesAFolder()}, "in")
    assert "found '': gru" in convert()
    Path("in").write_bytes(pickle.dumps(MakesAFolder()))
    assert "not one from torch.save" in convert(status=1)
    assert not Path("made").exists()


def test_a_broken_layer_is_left_out_with_its_cause(convert):
    state = nn.GRU(3, 4).state_dict(prefix="a.") | nn.GRU(3, 4).state_dict(prefix="b.")
    torch.save(state | {"b.weight_hh_l0": torch.zeros(1).expand(3 << 20, 1 << 20)}, "in")
    assert "left out layer 'b': a tensor claims the shape [3145728, 1048576]" in convert()
    torch.save(nn.Linear(3, 4).state_dict(), "in")
    assert "no recurrent layer" in convert(status=1)


# ---- ONNX


def onnx_model(kind, inputs="WRB", directions=1, **attributes):
    rows, random = {"RNN": 4, "GRU": 12, "LSTM": 16}[kind], np.random.default_rng(0)
    shapes = {"W": (rows, 3), "R": (rows, 4), "B": (2 * rows,), "P": (12,)}
    weights = [
        numpy_helper.from_array(random.normal(size=(directions, *shapes[k])).astype("f4") / 2, k)
        for k in inputs
    ]
    names = [each if each in inputs else "" for each in "WRB---P"]
    while not names[-1]:
        names.pop()
    node = helper.make_node(kind, ["X", *names], ["Y"], hidden_size=4, **attributes)
    ends = [[helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None)] for name in "XY"]
    graph = helper.make_graph([node], "g", *ends, weights)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 14)])


BOTH = {"directions": 2, "direction": "bidirectional"}


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("LSTM", {"inputs": "WRBP", "clip": 0.7, **BOTH}),
        ("LSTM", {"inputs": "WR", "input_forget": 1, "direction": "reverse"}),
        ("LSTM", {"activations": ["HardSigmoid", "Elu", "Softsign"], "activation_alpha": [0.3, 2]}),
        ("GRU", {}),
        ("GRU", {"linear_before_reset": 1, **BOTH}),
        (
            "GRU",
            {
                "activations": ["Sigmoid", "LeakyRelu", "Sigmoid", "ScaledTanh"],
                "activation_alpha": [0.1, 0.8],
                "activation_beta": [0.5],
                **BOTH,
            },
        ),
        ("RNN", {"activations": ["Relu"]}),
        ("RNN", {"activations": ["Tanh", "Relu"], **BOTH}),
    ],
)
def test_onnx_operators(convert, kind, options):
    onnx.save(onnx_model(kind, **options), "in")
    assert "left out" not in convert()
    x = torch.randn(5, 2, 3).numpy()
    (y,) = onnxruntime.InferenceSession("in").run(None, {"X": x})
    assert_gives(y.transpose(0, 2, 1, 3).reshape(5, 2, -1), x)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("bidirectional", "options"),
    [
        (False, {"dynamo": False}),
        (True, {"dynamo": False, "do_constant_folding": False}),
        (True, {"dynamo": True, "verbose": False}),
    ],
)
def test_an_exported_stack_is_one_layer_again(convert, bidirectional, options):
    layer, x = nn.GRU(3, 4, 3, bidirectional=bidirectional), torch.randn(5, 1, 3)
    torch.onnx.export(layer, (x,), "in", **options)
    assert "num_layers=3" in convert()
    assert_gives(layer(x)[0], x)
    assert convert("--separate").count("found") == 3


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("between", ["transpose", "tanh", "also an output"])
def test_layers_with_more_between_them_stay_apart(convert, between):
    class Two(nn.Module):
        def __init__(self):
            super().__init__()
            self.a, self.b = nn.GRU(4, 4), nn.GRU(4, 4)

        def forward(self, x):
            y = self.a(x)[0]
            z = {"transpose": y.transpose(0, 1), "tanh": y.tanh()}.get(between, y)
            return self.b(z)[0], y if between == "also an output" else x * 2

    torch.onnx.export(Two(), (torch.randn(2, 2, 4),), "in", dynamo=False)
    assert convert().count("found") == 2


def test_onnx_subgraphs_and_external_data(convert):
    model, x = onnx_model("GRU"), torch.randn(5, 2, 3).numpy()
    (y,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"X": x})
    branch = helper.make_graph([model.graph.node.pop()], "branch", [], model.graph.output)
    model.graph.node.append(helper.make_node("If", ["C"], ["Z"], then_branch=branch))
    onnx.save(model, "in", save_as_external_data=True, location="data", size_threshold=0)
    assert "left out operators: 1 If" in convert()
    assert_gives(y[:, 0], x)
    os.remove("data")
    assert "tensor 'W' of [1, 12, 3] can't be read" in convert(status=1)


def test_onnx_weights_that_are_wrong_or_not_there(convert):
    model = onnx_model("GRU")
    model.graph.initializer[0].dims[1] = 2**40
    onnx.save(model, "in")
    assert "can't be read" in convert(status=1)
    del model.graph.initializer[0]
    onnx.save(model, "in")
    assert "its W is given or computed at run time" in convert(status=1)
    onnx.save(onnx_model("GRU", directions=2), "in")
    assert "its W has shape (2, 12, 3), expected (1, 12, 3)" in convert(status=1)


# ---- Keras: tests/files/make_keras.py wrote the files.


def assert_as_keras(stem, names):
    expected = np.load(FILES / f"{stem}.npz")
    for name in names:
        y = expected[name.split(".")[0]]
        assert_gives(y[:, ::-1] if name == "before" else y, expected["x"], name, batch_first=True)


@pytest.mark.parametrize("file", ["keras2.h5", "keras3.keras"])
def test_keras_models(convert, file):
    said = convert("--keep", "head.*", file=FILES / file)
    assert "left out layer 'head': Dense" in said and "in reverse order" in said
    assert_as_keras(Path(file).stem, ["hard", "before", "both", "stack.first"])
    shapes = [v.shape for k, v in sorted(load_file("out").items()) if k.startswith("head.")]
    assert sorted(shapes) == [(1,), (3, 1)]


def test_keras_cudnn_layers(convert):
    convert(file=FILES / "keras2_cudnn.h5")
    assert_as_keras("keras2", ["lstm", "gru"])


def test_keras_weights_alone(convert):
    with zipfile.ZipFile(FILES / "keras3.keras") as archive:
        archive.extractall()
    file = "model.weights.h5"
    assert "pass --config, or --activation" in convert(file=file, status=1)
    assert "is not a model's to_json()" in convert("--config", "metadata.json", file=file, status=1)
    convert("--config", "config.json", file=file)
    assert_as_keras("keras3", ["hard", "both"])
    options = ["--activation", "tanh", "--recurrent-activation"]
    assert "differs between Keras 2 and 3" in convert(*options, "hard_sigmoid", file=file)
    convert(*options, "keras3_hard_sigmoid", file=file)
    expected = np.load(FILES / "keras3.npz")
    assert_gives(expected["hard"], expected["x"], "lstm", batch_first=True)


def test_keras_layers_that_cannot_be_taken(convert):
    shutil.copy(FILES / "keras2.h5", "in")
    with h5py.File("in", "r+") as file:
        config = json.loads(file.attrs["model_config"])
        layers = {each["name"]: each for each in config["config"]["layers"]}
        layers["before"]["config"]["activation"] = "gelu"
        layers["both"]["config"]["layer"]["class_name"] = "Mine>GRU"
        file.attrs["model_config"] = json.dumps(config)
        group = file["model_weights/hard"]
        kernel = group.attrs["weight_names"][0]
        del group[kernel]
        group.create_dataset(kernel, (2**20, 2**20), "f4", chunks=(1, 1024))
    said = convert()
    assert "left out layer 'before': its activation is gelu" in said
    assert "left out layer 'both': no config describes it" in said
    assert "claims the shape (1048576, 1048576), and lacks the data" in said
    assert_as_keras("keras2", ["stack.first"])


# ---- Any format


def test_truncated_and_foreign_files(convert):
    state = nn.GRU(3, 4).state_dict()
    torch.save(state, "zip")
    torch.save(state, "old", _use_new_zipfile_serialization=False)
    onnx.save(onnx_model("GRU"), "onnx")
    for file in ("zip", "old", "onnx", FILES / "keras2.h5", FILES / "keras3.keras"):
        whole = Path(file).read_bytes()
        for size in range(40, len(whole) - 8, len(whole) // 7):
            Path("in").write_bytes(whole[:size])
            assert "truncated" in convert(status=1)
    for contents, words in {b"": "not a PyTorch", b"version https://git-lfs": "Git LFS"}.items():
        Path("in").write_bytes(contents)
        assert words in convert(status=1)
    assert "is also the output" in convert(file="out", status=1)
    assert "--config is for Keras" in convert("--config", "a", file="zip", status=1)
    assert "matches none" in convert("--keep", "a", file="zip", status=1)
