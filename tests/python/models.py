"""A built-in layer and a traced cell behind one interface, for the tests that need a GPU."""

import copy

import pytest
import torch
from torch import nn

import anyrnn.torch as ours
import cells
from compare import assert_same

STEPS, BATCH, WIDTH = 9, 6, 16


class BuiltIn(nn.Module):
    """In training it draws random numbers."""

    def __init__(self, hidden):
        super().__init__()
        self.layer = ours.LSTM(
            WIDTH, hidden, 2, bidirectional=True, dropout=0.25, recurrent_dropout=0.25
        )

    def forward(self, x, lengths=None, **controls):
        return self.layer(x, lengths=lengths, **controls)[0]


class Traced(nn.Module):
    """Likewise."""

    kind = cells.ZoneoutLSTM

    def __init__(self, hidden):
        super().__init__()
        self.layer = ours.Recurrent(self.kind(WIDTH, hidden))

    def forward(self, x, lengths=None, **controls):
        state = tuple([x.new_zeros(x.size(1), width) for width in self.layer.cell.widths])
        return self.layer(x, state, lengths=lengths, **controls)[0]


class Normed(Traced):
    kind = cells.LayerNormLSTM


both_kinds = pytest.mark.parametrize("kind", [BuiltIn, Traced])


def on_gpu(kind, hidden=32, dtype=torch.float32, batch=BATCH):
    """A model in eval mode, and an input."""
    x = torch.randn(STEPS, batch, WIDTH).to("cuda", dtype).requires_grad_()
    return kind(hidden).to("cuda", dtype).eval(), x


def step(model, x, *arguments, **controls):
    """The output and all gradients, cut off from their graph."""
    y = model(x, *arguments, **controls)
    return [y.detach(), *torch.autograd.grad(y, [x, *model.parameters()], y.detach().cos())]


def all_equal(tensors, others):
    return all(torch.equal(a, b) for a, b in zip(tensors, others, strict=True))


def exact(model, x):
    """Copies in float64 on the CPU, which the other tests hold against torch.nn and the loop."""
    twin = copy.deepcopy(model).to("cpu", torch.float64)
    return twin, x.detach().to("cpu", torch.float64).requires_grad_()


def assert_right(y, model, x, **controls):
    twin, wide = exact(model, x)
    assert_same(y, twin(wide, **controls), [x, *model.parameters()], [wide, *twin.parameters()])
