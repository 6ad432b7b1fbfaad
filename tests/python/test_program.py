"""`anyrnn run` and `anyrnn inspect`, on files from NumPy and PyTorch."""

import io
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from compare import assert_near

ROOT = Path(__file__).parents[2]
PROGRAM = Path(os.environ.get("ANYRNN_PROGRAM", ROOT / "build" / "anyrnn")).resolve()
pytestmark = pytest.mark.skipif(
    not PROGRAM.exists(), reason=f"needs {PROGRAM}, which `make` builds"
)


def anyrnn(line, status=0):
    done = subprocess.run([PROGRAM, *line.split()], capture_output=True, text=True, timeout=60)
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


def assert_holds(file, expected, tolerance=1e-5):
    assert_near(torch.tensor(np.load(file)), expected, tolerance)


@pytest.fixture(autouse=True)
def lstm(tmp_path, monkeypatch, seeded):
    monkeypatch.chdir(tmp_path)
    layer = nn.LSTM(3, 4, 2, bidirectional=True).requires_grad_(False)
    save_file(layer.state_dict(prefix="rnn."), "model")
    return layer


@pytest.fixture
def x():
    made = torch.randint(-9, 9, (5, 2, 3)) / 4
    np.save("x.npy", made)
    return made


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", np.longdouble, "i1", "i2", "i8", "u4", "?"])
def test_every_way_of_saving_gives_the_same_result(dtype, lstm, x):
    values = (x.abs() if dtype == "u4" else x).numpy().astype(dtype)
    expected = lstm(torch.tensor(values.astype("f4")))[0]
    for order, layout, version in [("<", "C", 1), (">", "F", 1), ("<", "F", 2), (">", "C", 3)]:
        with open("x.npy", "wb") as file:
            array = values.astype(values.dtype.newbyteorder(order), order=layout)
            np.lib.format.write_array(file, array, (version, 0))
        anyrnn("run model x.npy -o y.npy")
        assert_holds("y.npy", expected)


def test_lengths_and_states(lstm, x):
    h, c = torch.randn(2, 4, 2, 4)
    for name, values in {"h": h, "c": c.double(), "lengths": np.array([2, 5], ">i4")}.items():
        np.save(name, values)
    anyrnn("run model x.npy -o y --lengths lengths.npy --h0 h.npy --c0 c.npy --hn h.npy --cn c.npy")
    y, (h, c) = lstm(pack_padded_sequence(x, [2, 5], enforce_sorted=False), (h, c))
    for file, expected in {"y": pad_packed_sequence(y)[0], "h.npy": h, "c.npy": c}.items():
        assert_holds(file, expected)


def test_one_sequence_with_a_mask_and_a_reset(lstm, x):
    for name, values in {"x": x[:, 0], "mask": [1, 1, 1, 1, 0], "reset": np.arange(5) == 2}.items():
        np.save(name, values)
    anyrnn("run model x.npy -o y --mask mask.npy --reset reset.npy --device cpu")
    assert_holds("y", torch.cat([lstm(x[:2, 0])[0], lstm(x[2:4, 0])[0], torch.zeros(1, 8)]))


def test_types(lstm, x):
    for name, dtype, tolerance in [("float16", "f2", 2e-3), ("bfloat16", "f4", 2e-2)]:
        anyrnn(f"run model x.npy -o y --type {name}")
        assert_holds("y", lstm(x)[0], tolerance)
        assert np.load("y").dtype == dtype
    save_file(lstm.half().state_dict(), "model")
    anyrnn("run model x.npy -o y")
    assert_holds("y", lstm.float()(x)[0])
    save_file(lstm.double().state_dict(), "model")
    anyrnn("run model x.npy -o y")
    assert_holds("y", lstm(x.double())[0], 1e-12)


@pytest.mark.parametrize("shape", [(0, 2), (5, 0)])
def test_empty_inputs(shape):
    np.save("x", np.zeros((*shape, 3)))
    anyrnn("run model x.npy -o y --hn h")
    assert np.load("y").shape == (*shape, 8) and not np.load("h").any()


def test_messages_say_which_option_to_pass(lstm, x):
    rnn = nn.RNN(3, 2, nonlinearity="relu").requires_grad_(False)
    save_file(lstm.state_dict(prefix="a.") | rnn.state_dict(prefix="b."), "model", {"k": "\x1b[0m"})
    assert "one of 'a', 'b' (--layer NAME)" in anyrnn("run model x.npy -o y", 1)
    assert "rnn_relu as the cell (--cell NAME)" in anyrnn("run model x.npy -o y --layer b", 1)
    anyrnn("run model x.npy -o y --layer b --cell rnn_relu")
    assert_holds("y", rnn(x)[0])
    said = anyrnn("inspect model")
    assert "layer 'a'\n  cell: lstm\n  input_size: 3\n  hidden_size: 4\n  layers: 2\n" in said
    assert "(--cell NAME)\n  input_size: 3\n" in said
    assert "b.weight_hh_l0: float32 [2, 2]\n" in said and "k: ?[0m" in said


def test_inspect_shows_a_cells_text_and_fails_on_a_damaged_layer(lstm):
    file = ROOT / "tests" / "files" / "format1.safetensors"
    Path("old").write_bytes(file.read_bytes())
    assert "\n    function indrnn(" in anyrnn("inspect old")
    save_file(lstm.state_dict() | {"bias_hh_l1": torch.zeros(3)}, "model")
    assert "'bias_hh_l1' has shape [3], expected [16]" in anyrnn("inspect model", 1)


def saved(array, save=np.save):
    file = io.BytesIO()
    save(file, array)
    return file.getvalue()


def claiming(shape):
    header = {"descr": "<f4", "fortran_order": False, "shape": shape}
    return saved(header, np.lib.format.write_array_header_1_0)


GOOD = saved(np.zeros((5, 2, 3), "f4"))
BAD_INPUTS = {
    "not a .npy file": b"1,2,3\n",
    "a zip archive": saved([1], np.savez),
    "truncated: its header": GOOD[:40],
    "truncated: its data needs 120 bytes, and 119": GOOD[:-1],
    "truncated: its data needs 13194139533312": claiming((2**20, 2**20, 3)),
    "under 2^60 bytes": claiming((2**40, 2**40, 3)),
    "is empty but claims": claiming((0, 2**40, 3)),
    "claims a header of 4294967295": b"\x93NUMPY\2\0\xff\xff\xff\xff",
    "too long": GOOD + GOOD,
    "bad shape": claiming((-5, 2, 3)),
    "lacks 'shape'": GOOD.replace(b"shape", b"sizes"),
    "dtype '<c16'": saved(np.zeros((5, 3), complex)),
    "dtype '|O'": saved(np.array([None])),
    "dtype [('a'": saved(np.zeros(3, [("a", "f4")])),
    "(5, 3, 2), expected (steps, batch, 3)": saved(np.zeros((5, 3, 2))),
}


@pytest.mark.parametrize("words", BAD_INPUTS)
def test_a_bad_input_gets_its_cause_and_the_old_output_stays(words):
    Path("x").write_bytes(BAD_INPUTS[words])
    Path("y").write_text("old")
    assert words in anyrnn("run model x -o y", 1)
    assert Path("y").read_text() == "old"


def test_wrong_options(x):
    np.save("long", [1, 6])
    np.save("odd", [1, 1.5])
    for options, status, words in [
        ("", 2, "-o OUTPUT.npy"),
        ("-o ./model", 2, "is the model"),
        ("-o y --hn y", 2, "two results"),
        ("-o none/y", 1, "can't write 'none/y': No such"),
        ("-o y --lengths long.npy", 1, "lengths[1] is 6"),
        ("-o y --lengths odd.npy", 1, "value 1.5"),
        ("-o y --h0 x.npy", 1, "has shape (5, 2, 3), expected (4, 2, 4)"),
        ("-o y --cell gru", 1, "expected lstm"),
    ]:
        assert words in anyrnn(f"run model x.npy {options}", status)
    assert not Path("y").exists()
