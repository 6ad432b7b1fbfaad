"""Traced cells, against the Python loop."""

import collections
import copy
import gc

import pytest
import torch
from torch import nn
from torch.nn import functional as F

import cells
from anyrnn.torch import GRU, Recurrent
from cells import Lambda
from compare import assert_same, randn
from loops import loop, random_controls

pytestmark = pytest.mark.usefixtures("device")


def with_inputs(kind, hidden=18, steps=7, batch=5, dtype=torch.float64):
    cell = kind(6, hidden).to(dtype).eval()
    state = tuple(randn(batch, width, dtype=dtype) for width in cell.widths)
    return cell, randn(steps, batch, 6, dtype=dtype), state


@pytest.mark.parametrize("kind", cells.ALL)
@pytest.mark.parametrize("reverse", [False, True])
def test_published_cells(kind, reverse):
    cell, xs, state = with_inputs(kind)
    layer, sources = Recurrent(cell, reverse=reverse), [xs, *state, *cell.parameters()]
    for controls in ({}, random_controls(7, 5)):
        assert_same(
            layer(xs, state, **controls),
            loop(cell, xs, state, **controls, reverse=reverse),
            sources,
        )


@pytest.mark.parametrize("kind", cells.ALL)
def test_float32_at_a_size_that_uses_threads(kind):
    cell, xs, state = with_inputs(kind, hidden=200, steps=6, batch=26, dtype=torch.float32)
    assert_same(Recurrent(cell)(xs, state), loop(cell, xs, state), [xs, *state, *cell.parameters()])


@pytest.mark.parametrize("kind", cells.ALL)
def test_second_derivatives(kind):
    cell, xs, state = with_inputs(kind)

    def penalty(ys):
        first = ys[0] if isinstance(ys, tuple) else ys
        return torch.autograd.grad(first.sin().sum(), xs, create_graph=True)

    results = penalty(Recurrent(cell)(xs, state)[0]), penalty(loop(cell, xs, state)[0])
    assert_same(*results, [xs, *state, *cell.parameters()])


@pytest.mark.parametrize("kind", cells.ALL)
def test_tracing_leaves_no_graph_on_the_parameters(kind):
    """It would tie their gradients to the stream of the first call, and so break a capture."""
    cell, xs, state = with_inputs(kind)
    before = [each._use_count() for each in cell.parameters()]
    gc.disable()
    try:
        with torch.no_grad():
            Recurrent(cell)(xs, state)
        assert [each._use_count() for each in cell.parameters()] == before
    finally:
        gc.enable()


def test_a_cell_that_was_made_in_inference_mode():
    with torch.inference_mode():
        cell, xs, state = with_inputs(cells.LayerNormLSTM)
        assert_same(Recurrent(cell)(xs, state), loop(cell, xs, state), [])
    assert all(each.requires_grad for each in cell.parameters())


def in_place(m, z):
    z = z.clone()
    z[:, :4].mul_(3).sub_(z[:, 4:8])
    z[:, 9] = 2
    z[:, 10:] += m.v[:2]
    return z


def filled(m, z):
    result = torch.zeros(z.size(0), 12, dtype=z.dtype)
    result[:, 3:] = z[:, :9]
    return result + z.new_ones(12) + m.v.expand(len(z), -1)


def without_gradient(m, z):
    with torch.no_grad():
        gate, scale, part = z.sigmoid(), m.v.exp(), z[:, :1]
    return z * gate * scale + part


def changed_after_detaching(m, z):
    z = z + 1
    seen = z.detach()
    z.mul_(2)
    return z + seen


def heads(z):
    return z.view(-1, 3, 4)


ACTIVATIONS = [
    *(F.relu, F.relu6, F.leaky_relu, F.elu, F.selu, F.celu, F.gelu, F.silu, F.mish, F.softplus),
    *(
        F.softsign,
        F.hardtanh,
        F.hardswish,
        F.logsigmoid,
        F.tanhshrink,
        F.softshrink,
        F.hardshrink,
        F.normalize,
    ),
    *(torch.abs, torch.sin, torch.cos, torch.erf, torch.sinh, torch.cosh, torch.expm1, torch.exp2),
    *(torch.sign, torch.floor, torch.ceil, torch.trunc, torch.round, torch.square),
]
EXPRESSIONS = [
    *(lambda m, z, f=f: f(z) for f in ACTIVATIONS),
    in_place,
    filled,
    without_gradient,
    changed_after_detaching,
    lambda m, z: z.softmax(1).cumsum(1) + torch.logaddexp(z, m.v) + heads(z).cumsum(1).flatten(1),
    lambda m, z: z * (z > 2).any(1, True) + z * (z > -2).all(1, True),
    lambda m, z: F.gelu(z, approximate="tanh") + F.threshold(z, 0.2, 3) + F.prelu(z, m.v[:1]),
    lambda m, z: torch.cat([F.glu(z), z[:, -6:]], 1),
    lambda m, z: (
        (z * z + 1).rsqrt() + (z * z + 1) ** 1.7 + 2**z + (z.abs() + 1).log2() + z.sigmoid().log1p()
    ),
    lambda m, z: (
        z.clamp(-m.v.abs(), m.v.abs().max())
        + z.clamp_min(0)
        + torch.minimum(z, m.v)
        + z.clamp(max=0)
    ),
    lambda m, z: (
        torch.where((z > 0) & ~(z >= 1) | (z < -1), z, 0.5).masked_fill(z.le(-2), 1)
        * (z != 0).double()
    ),
    lambda m, z: torch.sub(z, m.v, alpha=2) + (3 - z) / 2 + torch.addcdiv(z, z, z.exp(), value=0.5),
    lambda m, z: z + (z.floor() - z).detach() + z.data + z.long(),
    lambda m, z: z.log_softmax(-1) + z.logsumexp(1, keepdim=True) + heads(z).softmax(1).flatten(1),
    lambda m, z: (
        (z - z.mean(1, True)) / z.std(1, keepdim=True) + z.var(-1, unbiased=False)[:, None]
    ),
    lambda m, z: (
        z * z.max(1).values.unsqueeze(1) + z.amin(1, True) + z.norm(p=1, dim=1, keepdim=True)
    ),
    lambda m, z: F.layer_norm(heads(z), [4], m.v[:4]).reshape(-1, 12) + F.rms_norm(z, [12], m.v),
    lambda m, z: F.group_norm(z, 3, m.v, m.v) + F.batch_norm(z, m.v.detach(), m.v.detach().exp()),
    lambda m, z: (
        heads(z).transpose(1, 2).reshape(-1, 12) + z.flip(1) + z.roll(2, 1) + z[:, ::2].repeat(1, 2)
    ),
    lambda m, z: (
        torch.stack(z.split([6, 6], 1), 2).flatten(1) + z[:, [0, 5, 5]].repeat_interleave(4, 1)
    ),
    lambda m, z: F.pad(z[:, :9], (1, 2), value=0.5),
    lambda m, z: (m.w @ z.T).T + z @ m.w.exp() + F.linear(z, m.w.T) + (z @ m.v)[:, None],
    lambda m, z: (
        torch.addmm(m.v, z, m.w, beta=0.5, alpha=2) + (heads(z) @ m.w[:4, 4:8]).view(-1, 12)
    ),
    lambda m, z: (heads(z) @ heads(z).mT).softmax(-1).bmm(heads(z)).flatten(1),
    lambda m, z: z * torch.arange(12) + torch.tensor(0.5) + z @ torch.eye(12, dtype=z.dtype),
]


@pytest.mark.parametrize("expression", EXPRESSIONS, ids=range(len(EXPRESSIONS)))
def test_operations(expression):
    def step(m, x, h):
        y = expression(m, x + h)
        return y, y.tanh()

    cell = Lambda(step, v=torch.randn(12), w=torch.randn(12, 12) / 4).double()
    xs, h = randn(3, 4, 12), randn(4, 12)
    with torch.no_grad():  # kinks
        xs[0, 0], h[0] = torch.tensor([0.0, 0, 1, -1, 3, -3, 6, 0.5, -0.5, 0.2, 30, -30]), 0
    twin = copy.deepcopy(cell).cpu()  # some CUDA kernels have float32 constants in float64
    with torch.device("cpu"):
        expected = loop(twin, xs.cpu(), h.cpu())
    sources = [xs, h, *cell.parameters()], [xs, h, *twin.parameters()]
    assert_same(Recurrent(cell)(xs, h), expected, *sources)


def test_structures_ranks_and_batch_first():
    State = collections.namedtuple("State", "matrix total")

    def step(m, x, state):
        vector, is_on = x
        matrix = state.matrix * 0.9 + vector[:, :, None] * vector[:, None, :2]
        total = torch.where(is_on, state.total + matrix.sum((1, 2)), state.total)
        return [matrix, total > 0], State(matrix, total)

    cell, xs = Lambda(step), (randn(5, 4, 3), torch.rand(5, 4) < 0.5)
    state = State(randn(4, 3, 2), randn(4))
    ys, last = Recurrent(cell, batch_first=True)(tuple(x.transpose(0, 1) for x in xs), state)
    expected = loop(cell, xs, state)
    assert type(last) is State and torch.equal(ys[1].T, expected[0][1])
    assert_same((ys[0].transpose(0, 1), last), expected, [xs[0], *state])


def test_the_last_state_can_be_detached_in_place():
    cell, xs, state = with_inputs(cells.MinGRU)
    assert Recurrent(cell)(xs, state)[1][0].detach_().grad_fn is None


def test_nan_under_a_mask_in_a_cell_that_divides_by_its_state():
    cell = Lambda(lambda m, x, h: (m.v * x / h, h + 1), v=torch.ones(2))
    xs, mask = (
        torch.tensor([torch.nan, 6]).view(2, 1, 1).expand(2, 1, 2),
        torch.tensor([[False], [True]]),
    )
    ys, _ = Recurrent(cell)(xs, torch.full((1, 2), 2.0), mask=mask)
    ys.sum().backward()
    assert ys.tolist() == [[[0, 0]], [[3, 3]]] and cell.v.grad.tolist() == [3, 3]


@pytest.mark.parametrize(
    ("noise", "mean", "deviation"),
    [
        (lambda x: F.dropout(x, 0.2), 1, 0.5),
        (lambda x: x * torch.bernoulli(x * 0.1), 0.1, 0.3),
        (lambda x: x * (torch.rand(x.shape) < 0.5), 0.5, 0.5),
        (lambda x: x * torch.randn_like(x), 0, 1),
    ],
)
def test_noise_is_new_at_each_step_and_the_same_in_backward(noise, mean, deviation):
    layer = Recurrent(Lambda(lambda m, x, h: (noise(x), h)))
    xs, h = torch.ones(50, 40, 30, requires_grad=True), torch.zeros(40, 1)
    torch.manual_seed(5)
    ys = layer(xs, h)[0]
    assert abs(ys.mean() - mean) < 0.02
    assert all(abs(ys.var(axis).mean() ** 0.5 - deviation) < 0.02 for axis in range(3))
    assert torch.equal(torch.autograd.grad(ys.sum(), xs)[0], ys)
    assert not torch.equal(layer(xs, h)[0], ys)
    torch.manual_seed(5)
    assert torch.equal(layer(xs, h)[0], ys)


def test_zoneout_in_training_keeps_or_replaces_each_unit():
    cell, xs, state = with_inputs(cells.ZoneoutLSTM, hidden=100, steps=1, batch=50)
    layer = Recurrent(cell)
    layer(xs, state)
    last = layer.train()(xs, state)[1]
    kept = [new == old for new, old in zip(last, state, strict=True)]
    assert all(abs(each.double().mean() - 0.25) < 0.03 for each in kept)
    expected = list(map(torch.where, kept, state, cell.cell(xs[0], state)))
    assert_same(last, expected, [xs, *state, *cell.parameters()])


def test_buffers_and_new_sizes_need_no_trace_but_widths_and_types_do():
    calls = []

    def step(m, x, h):
        calls.append(len(x))
        return x * m.scale + m.shifts[0], h

    cell = Lambda(step, shifts=[1])
    cell.register_buffer("scale", torch.tensor(2.0))
    layer = Recurrent(cell)

    def result(*shape, dtype=torch.float32):
        return layer(torch.ones(shape, dtype=dtype), torch.zeros(shape[1], 1, dtype=dtype))[0].max()

    assert result(3, 2, 4) == 3
    traced = len(calls)
    cell.scale, cell.shifts[0] = torch.tensor(5.0), 10
    assert result(9, 1, 4) == 6 and len(calls) == traced
    assert result(3, 2, 5) == 15 and result(3, 2, 4, dtype=torch.float64) == 15
    layer.retrace()
    assert result(3, 2, 4) == 15


def edit_without_gradient(m, z):
    with torch.no_grad():
        return z.clamp_(0, 1)


def edit_under_a_view(m, z):
    weight = m.norm.weight * 1
    view = weight[:]
    weight.mul_(2)
    return z * view


def test_a_changed_cell_is_traced_again():
    cell = Lambda(
        lambda m, x, h: (m.activation(x * m.a + m.b) * m.scale, h), a=torch.ones(3), scale=1.0
    )
    cell.b = cell.a
    layer, xs, h = Recurrent(cell), randn(2, 4, 3, dtype=torch.float32), torch.ones(4, 1)
    changes = [
        *(lambda k=k: setattr(cell, "activation", k()) for k in (nn.Sigmoid, nn.ReLU, nn.Tanh)),
        lambda: setattr(cell, "scale", 2.0),
        lambda: setattr(cell, "b", nn.Parameter(torch.zeros(3))),
        lambda: cell.activation.register_forward_hook(lambda module, x, y: -y),
    ]
    for change in changes:
        change()
        assert_same(layer(xs, h)[0], loop(cell, xs, h)[0], [xs])


class Spike(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return (x > 0).to(x.dtype)

    @staticmethod
    def backward(ctx, gradient):
        return gradient


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        (
            lambda m, z: z.cumprod(1),
            r'(?s)aten.cumprod.* is not supported.*test_recurrent.py", line \d+.*z.cumprod\(1\)',
        ),
        (lambda m, z: z - z.mean(0), "aten.mean.dim mixes the rows of the batch"),
        (lambda m, z: z - z[:1], "mixes the rows of the batch"),
        (lambda m, z: z.flip(0), "mixes the rows of the batch"),
        (lambda m, z: z / len(z), "different batch sizes"),
        (lambda m, z: z if z[0, 0] > 0 else -z, "reads a tensor's value"),
        (lambda m, z: z * m.norm.weight[0].item(), "reads a tensor's value"),
        (lambda m, z: z * z.max(1, True).indices, "indices of max"),
        (lambda m, z: z * F.dropout(m.norm.weight), "shared by the whole batch"),
        (lambda m, z: m.norm(z), "changes a tensor that is not the step's own"),
        (lambda m, z: Spike.apply(z), "autograd.Function"),
        (lambda m, z: z.data.clamp_(0, 1), "behind autograd's back"),
        (edit_without_gradient, "behind autograd's back"),
        (edit_under_a_view, "not the step's own"),
        (lambda m, z: setattr(z, "data", z.sign()), "assigning to .data"),
        (lambda m, z: z.register_hook(torch.sign), "register_hook"),
        (lambda m, z: z * z.tolist()[0][0], "tolist reads"),
        (lambda m, z: m.layer(z)[0], "a layer of anyrnn"),
        (lambda m, z: z.half().float(), "rounds to torch.float16"),
    ],
)
def test_what_cannot_be_traced_is_named(expression, message):
    cell = Lambda(
        lambda m, x, h: (expression(m, x + h), h), norm=nn.BatchNorm1d(3), layer=GRU(3, 3)
    )
    before = {name: value.clone() for name, value in cell.state_dict().items()}
    with pytest.raises(NotImplementedError, match=message):
        Recurrent(cell)(torch.ones(2, 4, 3), torch.ones(4, 3))
    assert all(torch.equal(value, before[name]) for name, value in cell.state_dict().items())


@pytest.mark.parametrize(
    ("step", "state", "message"),
    [
        (lambda m, x, h: x, torch.ones(4, 3), r"expected a pair \(y, state\)"),
        (lambda m, x, h: (x, h[:, :2]), torch.ones(4, 3), "like the state it was given"),
        (lambda m, x, h: (x.T, h), torch.ones(4, 3), "expected the batch first"),
        (
            lambda m, x, h: (x, h),
            torch.ones(5, 3),
            r"state has shape \[5, 3\], expected it to start with \[4\]",
        ),
        (lambda m, x, h: (x, h), None, "state has a NoneType"),
        (lambda m, x, h: (x, h), torch.ones(4, 3, device="meta"), "state is on meta, expected"),
    ],
)
def test_misfits_are_named(step, state, message, device):
    state = state.to(device) if state is not None and state.is_cpu else state
    with pytest.raises((TypeError, ValueError, RuntimeError), match=message):
        Recurrent(Lambda(step))(torch.ones(2, 4, 3), state)
