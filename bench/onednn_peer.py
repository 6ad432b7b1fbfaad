"""oneDNN as a contender: runs onednn.c, and checks its results against PyTorch's."""

import io
import math
import os
import subprocess
from pathlib import Path

import torch
from torch import Tensor

from shapes import Shape
from timing import Turn
from torch_peer import new_module, require_close, second_output, swap_gru_gates


def run(program: Path, shape: Shape, threads: int, seconds: float) -> bytes:
    job = "train" if shape.training else "carry" if shape.carried else "infer"
    sizes = (shape.input, shape.hidden, shape.layers, shape.directions, shape.steps, shape.batch)
    command = [str(word) for word in (program, shape.cell, *sizes, job, seconds)]
    return subprocess.check_output(command, env=os.environ | {"OMP_NUM_THREADS": str(threads)})


def take_turn(program: Path, shape: Shape, threads: int, seconds: float) -> Turn:
    median, version = run(program, shape, threads, seconds).decode().split()
    return Turn(float(median), version)


def read_array(stream: io.BytesIO, *sizes: int) -> Tensor:
    data = bytearray(stream.read(4 * math.prod(sizes)))
    return torch.frombuffer(data, dtype=torch.float32).view(sizes)


def read_parameters(stream: io.BytesIO, shape: Shape) -> list[dict[str, Tensor]]:
    """The parameters, then their gradients if training, in PyTorch's names and layout."""
    sums = shape.gates * shape.hidden
    found: list[dict[str, Tensor]] = [{} for _ in range(1 + shape.training)]
    for layer in range(shape.layers):
        suffixes = [f"_l{layer}", f"_l{layer}_reverse"][: shape.directions]
        for name, width in (("weight_ih", shape.layer_input(layer)), ("weight_hh", shape.hidden)):
            for arrays in found:
                for suffix in suffixes:
                    arrays[name + suffix] = swap_gru_gates(shape, read_array(stream, width, sums).T)
        for arrays in found:
            for suffix in suffixes:
                arrays["bias_ih" + suffix] = swap_gru_gates(shape, read_array(stream, sums))
                # oneDNN has one bias, and for a GRU the candidate's recurrent one after it.
                recurrent = arrays["bias_hh" + suffix] = torch.zeros(sums)
                if shape.cell == "gru":
                    recurrent[-shape.hidden :] = read_array(stream, shape.hidden)
    return found


def check(program: Path, shape: Shape) -> None:
    stream = io.BytesIO(run(program, shape, threads=1, seconds=0))
    widths = (shape.input, shape.directions * shape.hidden) * 2
    x, y, dx, dy = (read_array(stream, shape.steps, shape.batch, width) for width in widths)
    parameters, *gradients = read_parameters(stream, shape)

    module = new_module(shape)
    module.load_state_dict(parameters)
    expected = second_output(module, shape, x.requires_grad_())
    require_close(f"{shape.name}: oneDNN's output", y, expected)
    if not shape.training:
        return
    expected.backward(dy)
    require_close(f"{shape.name}: oneDNN's input gradient", dx, x.grad)
    for name, parameter in module.named_parameters():
        if not name.startswith("bias_hh"):
            what = f"{shape.name}: oneDNN's gradient of {name}"
            require_close(what, gradients[0][name], parameter.grad)
