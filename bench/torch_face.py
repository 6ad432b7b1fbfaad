"""anyrnn.torch as a contender: PyTorch's work, Python's overhead included, on our layers."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn

import anyrnn.torch
from shapes import Shape
from timing import Turn
from torch_peer import forward_of, new_input, new_module, normed_parts, timed

CONVERTED = "anyrnn.torch"
FROZEN = "frozen"
PLAIN = "plain LSTM"
# What each of these costs is measured on the plain LSTM of a traced cell's size.
EXTRAS = ("mask", "reset", "recurrent dropout")


def ways_to_run(shape: Shape) -> list[str]:
    if not shape.standard:
        return [CONVERTED, PLAIN, *EXTRAS]
    return [CONVERTED] if shape.training else [CONVERTED, FROZEN]


class NormedCell(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.from_x, self.from_h, self.norm_cell = normed_parts(shape)

    def forward(self, x: Tensor, state: tuple[Tensor, ...]) -> tuple[Tensor, tuple[Tensor, ...]]:
        h, c = state
        i, f, g, o = (self.from_x(x) + self.from_h(h)).chunk(4, dim=1)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        h = o.sigmoid() * self.norm_cell(c).tanh()
        return h, (h, c)


def new_forward(shape: Shape, way: str, x: Tensor) -> tuple[Callable[[], Tensor], nn.Module]:
    if way == CONVERTED and not shape.standard:
        traced = anyrnn.torch.Recurrent(NormedCell(shape))
        zeros = x.new_zeros(shape.batch, shape.hidden)
        return lambda: traced(x, (zeros, zeros))[0], traced

    layer = anyrnn.torch.convert(
        new_module(shape if shape.standard else replace(shape, cell="lstm"))
    )
    layer.recurrent_dropout = 0.25 * (way == "recurrent dropout")
    if way == FROZEN:
        layer.freeze()
    # A skipped step saves work, so the mask has only a few.
    rare = torch.rand(shape.steps, shape.batch) < 0.02
    options = {"mask": {"mask": ~rare}, "reset": {"reset": rare}}.get(way, {})
    if shape.ragged:
        options["lengths"] = torch.tensor(shape.lengths)
    return forward_of(partial(layer, **options), shape, x), layer


def take_turn(shape: Shape, threads: int, seconds: float, way: str) -> Turn:
    torch.set_num_threads(threads)
    x = new_input(shape)
    forward, module = new_forward(shape, way, x)
    return Turn(timed(shape, forward, [x, *module.parameters()], seconds), anyrnn.__version__)
