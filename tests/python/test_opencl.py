"""Host arrays of NumPy and PyTorch, computed where ANYRNN_DEVICE says."""

import os
import subprocess
import sys

import pytest

import anyrnn

# The two have the same layer, whose kernels the driver then compiles once.
NUMPY = """
import numpy as np, anyrnn

default, cpu = anyrnn.GRU(5, 12), anyrnn.GRU(5, 12, device="cpu")
default.flat = cpu.flat
x = np.random.default_rng(0).standard_normal((6, 3, 5), np.float32)
results = []
for layer in (default, cpu):
    y, final, record = layer.forward(x, training=True)
    gradients = layer.backward(record, y)
    results.append([y, final, gradients.input, *gradients.parameters.values()])
for ours, expected in zip(*results, strict=True):
    np.testing.assert_allclose(ours, expected, rtol=1e-4, atol=1e-5)
"""

TORCH = """
import torch, anyrnn.torch

torch.manual_seed(0)
ours, stock = anyrnn.torch.GRU(5, 12), torch.nn.GRU(5, 12)
ours.load_state_dict(stock.state_dict())
x = torch.randn(6, 3, 5, requires_grad=True)
results = []
for module in (ours, stock):
    y, final = module(x)
    loss = y.square().sum() + final.sum()
    results.append((y, final, torch.autograd.grad(loss, [x, *module.parameters()])))
torch.testing.assert_close(*results, rtol=1e-4, atol=1e-5)
"""


@pytest.mark.parametrize("script", [NUMPY, TORCH], ids=["numpy", "torch"])
def test_host_arrays_train_on_the_default_device(script):
    """In a process of its own, since the default device is opened once."""
    try:
        anyrnn.GRU(1, 1, device="opencl")
    except NotImplementedError as failure:
        pytest.skip(str(failure))
    environment = {**os.environ, "ANYRNN_DEVICE": "opencl", "ANYRNN_LOG": "1"}
    done = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    calls = [line for line in done.stderr.splitlines() if line.startswith("anyrnn: opencl:0 gru")]
    assert [" forward " in line for line in calls] == [True, False], done.stderr
