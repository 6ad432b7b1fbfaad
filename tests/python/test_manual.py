"""The manual's Python snippets and commands. tests/test_manual.c has those in C."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import anyrnn

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def snippets(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.S)


def python_snippets(page):
    """Those for Keras are run in tests/tensorflow."""
    return [each for each in snippets(page, "python") if "anyrnn.tensorflow" not in each]


@pytest.fixture(autouse=True)
def readers_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mgu.tile").write_text(snippets(ROOT / "docs/cells.md", "tile")[0])
    torch.save(torch.nn.GRU(16, 8).state_dict(), "checkpoint.pt")
    anyrnn.save(anyrnn.LSTM(16, 8), "vad.safetensors")
    np.save("x.npy", np.ones((3, 1, 16), np.float32))


@pytest.mark.parametrize("page", filter(python_snippets, PAGES), ids=lambda page: page.name)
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


@pytest.mark.skipif(not (ROOT / "build/anyrnn").exists(), reason="needs `make` to have run")
@pytest.mark.parametrize("page", ["cells.md", "models.md"])
def test_commands_run(page):
    Path("build").symlink_to(ROOT / "build")
    path = f"build:{Path(sys.executable).parent}"
    for snippet in snippets(ROOT / "docs" / page, "sh"):
        subprocess.run(["/bin/sh", "-ec", snippet], env={"PATH": path}, check=True)
