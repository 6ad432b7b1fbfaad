"""What a GPU's calls rest on, as far as that can be checked without one."""

import ctypes
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from anyrnn import _library

STRUCTS = {
    "error": _library.Error,
    "device_options": _library.DeviceOptions,
    "device_info": _library.DeviceInfo,
    "layer_info": _library.LayerInfo,
    "source": _library.Source,
    "gradient_options": _library.GradientOptions,
    "array": _library.Array,
    "launch": _library.Launch,
    "activation": _library.Activation,
    "layer_options": _library.LayerOptions,
    "parameter": _library.Parameter,
    "call": _library.Call,
    "gradients": _library.Gradients,
    "layer_values": _library.LayerValues,
    "scan_options": _library.ScanOptions,
    "program_options": _library.ProgramOptions,
    "run": _library.Run,
    "network_options": _library.NetworkOptions,
    "network_info": _library.NetworkInfo,
    "layer_choice": _library.LayerChoice,
}


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_the_structs_are_laid_out_as_in_the_headers():
    claims = []
    for name, struct in STRUCTS.items():
        claims.append(f"sizeof(anyrnn_{name}) == {ctypes.sizeof(struct)}")
        claims += [
            f"offsetof(anyrnn_{name}, {field}) == {getattr(struct, field).offset}"
            for field, _ in struct._fields_
        ]
    lines = [f'_Static_assert({claim}, "{claim}");' for claim in claims]
    source = "\n".join(["#include <anyrnn/anyrnn.h>", *lines])
    command = ["cc", "-fsyntax-only", "-I", Path(__file__).parents[2] / "include", "-xc", "-"]
    done = subprocess.run(command, input=source, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


# In a process of its own, since the two ways of setting TF32 leave PyTorch in a mixed state.
TF32_SETTINGS = """
import warnings, torch
from torch.backends import cuda, cudnn
from anyrnn.torch._devices import allows_tf32

def expect(rnn, matmul):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert (allows_tf32("rnn"), allows_tf32("matmul")) == (rnn, matmul)

expect(True, False)
cudnn.allow_tf32, cuda.matmul.allow_tf32 = False, True
expect(False, True)
torch.set_float32_matmul_precision("highest")
expect(False, False)
cudnn.rnn.fp32_precision = "tf32"
expect(True, False)
cudnn.rnn.fp32_precision, cuda.matmul.fp32_precision = "ieee", "tf32"
expect(False, True)
cudnn.rnn.fp32_precision = cuda.matmul.fp32_precision = "none"
torch.backends.fp32_precision = "tf32"
expect(True, True)
"""


@pytest.mark.skipif(torch.__version__ < "2.9", reason="fp32_precision came with PyTorch 2.9")
def test_tf32_follows_both_of_torchs_ways_to_set_it():
    done = subprocess.run([sys.executable, "-c", TF32_SETTINGS], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
