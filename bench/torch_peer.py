"""PyTorch as a contender, and as the reference against which the other peers are checked."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence

from shapes import Shape
from timing import Turn, median_call_seconds


def new_module(shape: Shape) -> nn.RNNBase:
    sizes = (shape.input, shape.hidden, shape.layers)
    both = shape.directions == 2
    if shape.cell.startswith("rnn_"):
        return nn.RNN(*sizes, nonlinearity=shape.cell.removeprefix("rnn_"), bidirectional=both)
    return (nn.LSTM if shape.cell == "lstm" else nn.GRU)(*sizes, bidirectional=both)


def new_input(shape: Shape) -> Tensor:
    return torch.rand(shape.steps, shape.batch, shape.input) * 2 - 1


def forward_of(module: Callable[..., Any], shape: Shape, x: Tensor) -> Callable[[], Tensor]:
    state = None

    def forward() -> Tensor:
        nonlocal state
        y, final = module(x, state)
        if shape.carried:
            state = final
        return y

    return forward


def normed_parts(shape: Shape) -> nn.ModuleList:
    """The shares of the input and of the state in the gates, and the norm of the cell state."""
    sums = 4 * shape.hidden
    from_x = nn.Sequential(nn.Linear(shape.input, sums, bias=False), nn.LayerNorm(sums))
    from_h = nn.Sequential(nn.Linear(shape.hidden, sums, bias=False), nn.LayerNorm(sums))
    return nn.ModuleList([from_x, from_h, nn.LayerNorm(shape.hidden)])


def normed_forward(
    shape: Shape, x: Tensor, compiled: bool = False
) -> tuple[Callable[[], Tensor], nn.Module]:
    """The cell of examples/layernorm_lstm.h as a loop, with the input's share hoisted."""
    from_x, from_h, norm_cell = parts = normed_parts(shape).to(x)

    def cell(share: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
        i, f, g, o = (share + from_h(h)).chunk(4, dim=1)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        return o.sigmoid() * norm_cell(c).tanh(), c

    step = torch.compile(cell, fullgraph=True) if compiled else cell

    def forward() -> Tensor:
        # Made like the later states, these spare the first step a compilation of its own.
        h, c = (x.new_zeros(shape.batch, shape.hidden, requires_grad=compiled) for _ in "hc")
        outputs = []
        for share in from_x(x).unbind():
            h, c = step(share, h, c)
            outputs.append(h)
        return torch.stack(outputs)

    return forward, parts


def new_forward(shape: Shape, packed: bool) -> tuple[Callable[[], Tensor], list[Tensor]]:
    """Returns the call, and what it reads: the input, then the parameters."""
    x = new_input(shape)
    if not shape.standard:
        forward, parts = normed_forward(shape, x)
        return forward, [x, *parts.parameters()]
    module = new_module(shape)
    if packed:  # beforehand, at no cost
        sequence = pack_padded_sequence(x, shape.lengths, enforce_sorted=False)
        return lambda: module(sequence)[0].data, [sequence.data, *module.parameters()]
    return forward_of(module, shape, x), [x, *module.parameters()]


def bytes_kept(forward: Callable[[], Tensor], sources: list[Tensor]) -> int:
    """The distinct storages saved for backward, but for the input, parameters and output."""
    storages = {}

    def note(tensor: Tensor) -> Tensor:
        storage = tensor.untyped_storage()
        storages[storage.data_ptr()] = storage
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        y = forward()
    for tensor in (y, *sources):
        storages.pop(tensor.untyped_storage().data_ptr(), None)
    return sum(storage.nbytes() for storage in storages.values())


def whole_call(
    shape: Shape, forward: Callable[[], Tensor], sources: list[Tensor]
) -> Callable[[], object]:
    """Forward, and in training backward to the sources, of which the input is the first."""
    if not shape.training:
        return forward
    x = sources[0].requires_grad_()
    dy = x.new_empty(*x.shape[:-1], shape.directions * shape.hidden).uniform_(-1, 1)
    return lambda: torch.autograd.grad(forward(), sources, dy)


def timed(
    shape: Shape, forward: Callable[[], Tensor], sources: list[Tensor], seconds: float
) -> float:
    call = whole_call(shape, forward, sources)
    with torch.inference_mode(not shape.training):
        return median_call_seconds(call, seconds)


def take_turn(shape: Shape, threads: int, seconds: float, packed: bool) -> Turn:
    torch.set_num_threads(threads)
    version = str(torch.__version__).partition("+")[0]
    forward, sources = new_forward(shape, packed)
    median = timed(shape, forward, sources, seconds)
    return Turn(median, version, bytes_kept(forward, sources) if shape.training else 0)


def swap_gru_gates(shape: Shape, parameter: Tensor) -> Tensor:
    """Turns PyTorch's gate order r z n into the z r n of oneDNN and ONNX, or back."""
    if shape.cell != "gru":
        return parameter
    first, second, candidate = parameter.chunk(3)
    return torch.cat([second, first, candidate])


def second_output(module: nn.RNNBase, shape: Shape, x: Tensor) -> Tensor:
    """The output of the second call, which shows whether a state was carried."""
    forward = forward_of(module, shape, x)
    forward()
    return forward()


def require_close(what: str, actual: Tensor, expected: Tensor) -> None:
    error = float(((actual - expected).norm() / expected.norm()).detach())
    if not error < 1e-4:
        raise RuntimeError(f"{what} differs from PyTorch's by {error:.2g} (relative L2)")
