"""The manual's Python snippets and commands. tests/test_manual.c has those in C."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from onnx import helper, numpy_helper

import anyrnn

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
ONNX_PAGE = ROOT / "docs/onnxruntime.md"
needs_build = pytest.mark.skipif(not (ROOT / "build/anyrnn").exists(), reason="needs `make`")


def snippets(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.S)


def python_snippets(page):
    """Those for Keras are run in tests/tensorflow."""
    return [each for each in snippets(page, "python") if "anyrnn.tensorflow" not in each]


@pytest.fixture(autouse=True)
def readers_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("build").symlink_to(ROOT / "build")
    Path("mgu.tile").write_text(snippets(ROOT / "docs/cells.md", "tile")[0])
    torch.save(torch.nn.GRU(16, 8).state_dict(), "checkpoint.pt")
    anyrnn.save(anyrnn.LSTM(16, 8), "vad.safetensors")
    np.save("x.npy", np.ones((3, 1, 16), np.float32))


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if python_snippets(page) and page != ONNX_PAGE],
    ids=lambda page: page.name,
)
def test_python_snippets_run(page):
    names = {"anyrnn": anyrnn, "x": np.ones(16, np.float32)}
    for snippet in python_snippets(page):
        exec(snippet, names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            slugs = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
            assert anchor in slugs, f"{path}#{anchor}"


@needs_build
@pytest.mark.parametrize("index", range(len(python_snippets(ONNX_PAGE))))
def test_each_way_into_onnx_runtime_runs(index):
    """In a process of its own, since a provider is registered once."""
    ones = numpy_helper.from_array(np.ones((1, 1, 1), np.float32), "w")
    x, y = (helper.make_tensor_value_info(name, ones.data_type, None) for name in ("input", "y"))
    node = helper.make_node("RNN", ["input", "w", "w"], ["y"], hidden_size=1)
    graph = helper.make_graph([node], "rnn", [x], [y], [ones])
    opsets = [helper.make_opsetid("", 14)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), "model.onnx")
    program = f"""import os, numpy, onnxruntime
x = numpy.ones((1, 1, 1), "float32")
{python_snippets(ONNX_PAGE)[index]}
session.run(None, {{"input": x}})"""
    logging = {**os.environ, "ANYRNN_LOG": "1"}
    done = subprocess.run([sys.executable, "-c", program], env=logging, capture_output=True)
    assert done.returncode == 0 and b"anyrnn: cpu" in done.stderr, done.stderr


@needs_build
@pytest.mark.parametrize("page", ["cells.md", "models.md"])
def test_commands_run(page):
    path = f"build:{Path(sys.executable).parent}"
    for snippet in snippets(ROOT / "docs" / page, "sh"):
        subprocess.run(["/bin/sh", "-ec", snippet], env={"PATH": path}, check=True)
