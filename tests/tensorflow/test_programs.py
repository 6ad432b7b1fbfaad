"""Whole programs, each in a process of its own."""

import re
import subprocess

import numpy as np
import pytest
import tensorflow as tf

from anyrnn.tensorflow import stock
from support import HERE, draw, run_python

X = draw((2, 4, 3))


def count_calls(done, *marks):
    """The calls logged before each of these lines, and after the one before it."""
    stages = re.split(f"^(?:{'|'.join(marks)})$", done.stderr, flags=re.MULTILINE)
    return [len(re.findall("^anyrnn: ", each, re.MULTILINE)) for each in stages[:-1]]


def export(model, folder):
    if hasattr(model, "export"):
        model.export(str(folder))
    else:
        tf.saved_model.save(model, str(folder), tf.function(model).get_concrete_function(X))


def test_before_and_after_the_import(tmp_path, calls):
    import keras

    model = keras.Sequential([keras.Input(X.shape[1:]), keras.layers.SimpleRNN(2)])
    np.save(tmp_path / "x.npy", X)
    np.save(tmp_path / "y.npy", model(X))
    assert len(calls()) == 1
    model.save(tmp_path / "model.keras")
    export(model, tmp_path / "routed")
    with stock():
        export(model, tmp_path / "stock")
    done = run_python(HERE / "programs/before_import.py", tmp_path)
    assert count_calls(done, "unknown", "op", "export") == [0, 2, 1]


def test_the_readme_uses_anyrnn(calls):
    snippets = re.findall(r"```python\n(.*?)```", (HERE.parents[1] / "README.md").read_text(), re.S)
    (snippet,) = (each for each in snippets if "keras" in each)
    pytest.importorskip("keras", minversion="3", reason="the snippet is for Keras 3")
    exec(snippet, {})
    assert len(calls()) == 1


def compile_c(file, *options):
    headers = ["-isystem", tf.sysconfig.get_include()]
    subprocess.run(["cc", "-Wall", "-Werror", *headers, *options, HERE / file], check=True)


def test_our_declarations_are_tensorflows():
    compile_c("declarations.c", "-fsyntax-only")


@pytest.mark.slow
def test_a_plug_in_gpu(tmp_path):
    compile_c("plugin_device.c", "-shared", "-fPIC", "-o", tmp_path / "device.so")
    done = run_python(HERE / "programs/plugin_gpu.py", tmp_path / "device.so", tmp_path / "saved")
    assert count_calls(done, "trained", "routed", "stock") == [2 * 2, 1, 0]


@pytest.mark.once
@pytest.mark.parametrize(
    ("device", "options"),
    [
        ("cpu", []),
        pytest.param("cpu", ["--keras2"], marks=pytest.mark.slow),
        pytest.param("opencl", [], marks=pytest.mark.slow),
    ],
)
def test_the_example(device, options, tmp_path):
    lines = [
        f"it was {word} {i}\t{y}\n" for i in range(5) for y, word in enumerate(["bad", "good"])
    ]
    (tmp_path / "reviews.txt").write_text("".join(lines))
    example = HERE.parents[1] / "examples/sentiment_keras.py"
    done = run_python(example, tmp_path, *options, ANYRNN_DEVICE=device)
    theirs, ours = (
        [float(loss) for loss in re.findall(f"{name} *: loss (.*)", done.stdout)]
        for name in ("stock", "anyrnn")
    )
    assert ours == pytest.approx(theirs, rel=1e-5)
    assert ours[2] < ours[1] < ours[0]
    assert len(re.findall(f"^anyrnn: {device}.* backward", done.stderr, re.MULTILINE)) == 3
