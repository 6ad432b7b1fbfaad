"""ATen's arithmetic in terms of the graph's functions.

A rule takes the operation's arguments, with symbols for tensors. Where a function has a kink, the
rule is written so that its derived gradient there is PyTorch's.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from ._columns import Operand, Symbol, Untraceable, apply

Axes = int | Sequence[int] | None

exp, expm1, log, log1p, sqrt, tanh, sigmoid, floor, detach, select = (
    partial(apply, name)
    for name in [
        "exp",
        "expm1",
        "log",
        "log1p",
        "sqrt",
        "tanh",
        "sigmoid",
        "floor",
        "detach",
        "select",
    ]
)


def scaled(x: Any, factor: float) -> Any:
    return x if factor == 1 else x * factor


def extreme(function: str, a: Symbol, b: Operand, share: float = 0.5) -> Symbol:
    """The maximum or minimum. On a tie, `a` gets this share of the gradient."""
    if share in (0, 1):
        return apply(function, a, b) if share else apply(function, b, a)
    return apply(function, a, b) * share + apply(function, b, a) * (1 - share)


def _share_at_bound(bound: Any) -> float:
    """PyTorch's releases differ in this, so ask the one that is installed."""
    with torch.inference_mode(False), torch.enable_grad():
        x = torch.zeros((), device="cpu", requires_grad=True)
        return float(torch.autograd.grad(x.clamp(min=bound), x)[0])


_SHARE_AT_NUMBER = _share_at_bound(0)
_SHARE_AT_TENSOR = _share_at_bound(torch.zeros((), device="cpu"))


def clamp(x: Symbol, min: Operand | None = None, max: Operand | None = None) -> Symbol:
    for function, bound in (("maximum", min), ("minimum", max)):
        if bound is not None:
            share = _SHARE_AT_TENSOR if isinstance(bound, Symbol) else _SHARE_AT_NUMBER
            x = extreme(function, x, bound, share)
    return x


def hardtanh(x: Symbol, min_val: float = -1, max_val: float = 1) -> Symbol:
    return select(x <= min_val, min_val, select(x >= max_val, max_val, x))


def softplus(x: Symbol, beta: float = 1, threshold: float = 20) -> Symbol:
    stretched = scaled(x, beta)
    curve = scaled(log1p(exp(apply("minimum", stretched, threshold))), 1 / beta)
    return select(stretched > threshold, x, curve)


def log_sigmoid(x: Symbol) -> Symbol:
    return apply("minimum", x, 0) - log1p(exp(apply("minimum", x, -x)))


def elu(x: Symbol, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Symbol:
    curve = scaled(expm1(scaled(apply("minimum", x, 0), input_scale)), alpha * scale)
    return select(x <= 0, curve, scaled(x, scale))


def gelu(x: Symbol, approximate: str = "none") -> Symbol:
    if approximate == "tanh":
        return x * 0.5 * (1 + tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return x * 0.5 * (1 + apply("erf", x * math.sqrt(0.5)))


def glu(x: Symbol, dim: int = -1) -> Symbol:
    value, gate = x.codes.chunk(2, dim)
    return x.like(value) * sigmoid(x.like(gate))


def power(base: Any, exponent: Operand) -> Symbol:
    """The usual exponents are far quicker than the general function."""
    quick: dict[Operand, Callable[[], Symbol]] = {
        1: lambda: base,
        2: lambda: base * base,
        3: lambda: base * base * base,
        0.5: lambda: sqrt(base),
        -0.5: lambda: 1 / sqrt(base),
        -1: lambda: 1 / base,
    }
    return quick[exponent]() if exponent in quick else apply("power", base, exponent)


def sign(x: Symbol) -> Symbol:
    return (x > 0) - (x < 0)


def truncate(x: Symbol) -> Symbol:
    return select(x < 0, -floor(-x), floor(x))


def round_to_even(x: Symbol, decimals: int = 0) -> Symbol:
    if decimals:
        raise Untraceable("is not supported with decimals")
    below = floor(x)
    is_odd = floor(below * 0.5) * 2 < below
    return below + select(is_odd, x - below >= 0.5, x - below > 0.5)


def logaddexp(a: Symbol, b: Symbol) -> Symbol:
    top = detach(apply("maximum", a, b))
    top = select(apply("abs", top) < math.inf, top, 0)
    return top + log(exp(a - top) + exp(b - top))


def divide(a: Symbol, b: Operand, rounding_mode: str | None = None) -> Symbol:
    if rounding_mode == "floor":  # not floor(a / b) in PyTorch, which works from the remainder
        raise Untraceable("is not supported with rounding_mode='floor'")
    return truncate(a / b) if rounding_mode else a / b


def is_true(x: Operand) -> Symbol:
    return 1 - apply("equal", x, 0)


def normal(x: Symbol, mean: float = 0, std: float = 1, **_: Any) -> Symbol:
    """Box and Muller's transform."""
    radius = sqrt(log1p(-x.uniform()) * -2)
    return radius * apply("cos", x.uniform() * math.tau) * std + mean


def dropout(x: Symbol, p: float, train: bool | None) -> tuple[Symbol, Symbol]:
    if train is False:
        return x, x.full(1)
    kept = x.uniform() >= p
    return x * kept * (1 / (1 - p) if p < 1 else 0), kept


# ---- Reductions keep their axes here. The tracer gives each result its real shape.


def axes_of(x: Symbol, dim: Axes) -> Sequence[int]:
    return [dim] if isinstance(dim, int) else dim or range(x.codes.dim())


def count_of(x: Symbol, dim: Axes) -> int:
    return math.prod(x.codes.shape[axis] for axis in axes_of(x, dim))


def total(x: Symbol, dim: Axes = None, *_: Any, **__: Any) -> Symbol:
    return x.reduce("sum", axes_of(x, dim))


def largest(x: Symbol, dim: Axes = None, *_: Any) -> Symbol:
    return x.reduce("max", axes_of(x, dim))


def mean(x: Symbol, dim: Axes = None, *_: Any, **__: Any) -> Symbol:
    return total(x, dim) * (1 / count_of(x, dim))


def variance(x: Symbol, dim: Axes = None, correction: float | None = None, **_: Any) -> Symbol:
    centered = x - mean(x, dim)
    freedom = count_of(x, dim) - (1 if correction is None else correction)
    return total(centered * centered, dim) / max(freedom, 0)


def cumsum(x: Symbol, dim: int, **_: Any) -> Symbol:
    """In rounds that each double the reach of the sums."""
    length = x.codes.shape[dim]
    for reach in (1 << power for power in range((length - 1).bit_length())):
        head, tail = x.codes.split([reach, length - reach], dim)
        sums = x.like(tail) + x.like(x.codes.narrow(dim, 0, length - reach))
        x = x.like(torch.cat([head, sums.codes], dim))
    return x


def root(x: Symbol) -> Symbol:
    """A norm or a deviation, whose gradient at 0 is taken as 0."""
    return select(x, sqrt(select(x, x, 1)), 0)


def norm(x: Symbol, ord: float = 2, dim: Axes = None, *_: Any, **__: Any) -> Symbol:
    if ord not in (1, 2, math.inf):
        raise Untraceable(f"is not supported with ord={ord}")
    if ord == 2:
        return root(total(x * x, dim))
    return (total if ord == 1 else largest)(apply("abs", x), dim)


def softmax(x: Symbol, dim: int, *_: Any) -> Symbol:
    weights = exp(x - detach(largest(x, dim)))
    return weights * (1 / total(weights, dim))


def log_softmax(x: Symbol, dim: int, *_: Any) -> Symbol:
    lowered = x - detach(largest(x, dim))
    return lowered - log(total(exp(lowered), dim))


def logsumexp(x: Symbol, dim: Axes, *_: Any) -> Symbol:
    top = detach(largest(x, dim))
    top = select(apply("abs", top) < math.inf, top, 0)
    return top + log(total(exp(x - top), dim))


def rms_norm(
    x: Symbol, shape: Sequence[int], weight: Symbol | None, eps: float
) -> tuple[Symbol, Symbol]:
    scale = 1 / sqrt(mean(x * x, range(-len(shape), 0)) + eps)
    return x * scale if weight is None else x * scale * weight, scale


def layer_norm(
    x: Symbol, shape: Sequence[int], weight: Symbol | None, bias: Symbol | None, eps: float
) -> tuple[Symbol, Symbol, Symbol]:
    center = mean(x, range(-len(shape), 0))
    result, scale = rms_norm(x - center, shape, weight, eps)
    return result if bias is None else result + bias, center, scale


def by_channel(x: Symbol, vector: Symbol) -> Symbol:
    return x.like(vector.codes.view(-1, *[1] * (x.codes.dim() - 2)))


def channel_affine(x: Symbol, weight: Symbol | None, bias: Symbol | None) -> Symbol:
    x = x if weight is None else x * by_channel(x, weight)
    return x if bias is None else x + by_channel(x, bias)


def group_norm(
    x: Symbol, weight: Symbol | None, bias: Symbol | None, *sizes: Any
) -> tuple[Symbol, ...]:
    batch, _, _, groups, eps = sizes
    normal, center, scale = layer_norm(
        x.like(x.codes.reshape(batch, groups, -1)), [0], None, None, eps
    )
    return channel_affine(x.like(normal.codes.view(x.codes.shape)), weight, bias), center, scale


def batch_norm(
    x: Symbol, weight: Symbol | None, bias: Symbol | None, *rest: Any
) -> tuple[Any, ...]:
    center, spread, training, _, eps = rest
    if training:
        raise Untraceable("mixes the rows of the batch in training")
    normal = (x - by_channel(x, center)) / sqrt(by_channel(x, spread) + eps)
    return channel_affine(normal, weight, bias), None, None


def pad(x: Symbol, widths: Sequence[int], value: float = 0) -> Symbol:
    if any(widths[2:]):
        raise Untraceable("is supported on the last axis alone")
    filler = x.like(x.codes[..., :1]).full(value).codes
    padded = torch.constant_pad_nd(x.codes, widths, -1)
    return x.like(padded.where(padded >= 0, filler))


def row_product(a: Symbol, b: Symbol) -> Symbol:
    """A matrix product in which neither side is a parameter."""
    return total(a.like(a.codes.unsqueeze(-1)) * b.like(b.codes.unsqueeze(-3)), -2)


# ---- On a GPU, torch.nn's cells arrive as two products and one of these.


def biased(product: Symbol, bias: Symbol | None) -> Symbol:
    return product if bias is None else product + bias


def gates_of(sums: Symbol, count: int) -> list[Symbol]:
    return [sums.like(codes) for codes in sums.codes.chunk(count, -1)]


def lstm_cell(
    x: Symbol, h: Symbol, c: Symbol, x_bias: Symbol | None = None, h_bias: Symbol | None = None
) -> tuple[Symbol, Symbol, None]:
    i, f, g, o = gates_of(biased(x, x_bias) + biased(h, h_bias), 4)
    c = sigmoid(f) * c + sigmoid(i) * tanh(g)
    return sigmoid(o) * tanh(c), c, None


def gru_cell(
    x: Symbol, h: Symbol, old: Symbol, x_bias: Symbol | None = None, h_bias: Symbol | None = None
) -> tuple[Symbol, None]:
    x_r, x_z, x_n = gates_of(biased(x, x_bias), 3)
    h_r, h_z, h_n = gates_of(biased(h, h_bias), 3)
    new = tanh(x_n + sigmoid(x_r + h_r) * h_n)
    return new + sigmoid(x_z + h_z) * (old - new), None


RULES: dict[str, Callable[..., Any]] = {
    **{
        name: partial(apply, name)
        for name in [
            "abs",
            "sqrt",
            "exp",
            "expm1",
            "log",
            "log1p",
            "tanh",
            "sigmoid",
            "relu",
            "sin",
            "cos",
            "erf",
            "floor",
        ]
    },
    "add": lambda a, b, alpha=1: a + scaled(b, alpha),
    "sub": lambda a, b, alpha=1: a - scaled(b, alpha),
    "rsub": lambda a, b, alpha=1: b - scaled(a, alpha),
    "mul": lambda a, b: a * b,
    "div": divide,
    "neg": lambda x: -x,
    "reciprocal": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / sqrt(x),
    "pow": power,
    "addcmul": lambda x, a, b, value=1: x + scaled(a, value) * b,
    "addcdiv": lambda x, a, b, value=1: x + scaled(a, value) / b,
    "lerp": lambda start, end, weight: start * (1 - weight) + end * weight,
    "exp2": lambda x: exp(x * math.log(2)),
    "log2": lambda x: log(x) * (1 / math.log(2)),
    "log10": lambda x: log(x) * (1 / math.log(10)),
    "sinh": lambda x: (expm1(x) - expm1(-x)) * 0.5,
    "cosh": lambda x: (exp(x) + exp(-x)) * 0.5,
    "tan": lambda x: apply("sin", x) / apply("cos", x),
    "ceil": lambda x: -floor(-x),
    "trunc": truncate,
    "round": round_to_even,
    "logaddexp": logaddexp,
    "heaviside": lambda x, at_zero: detach(select(x, x > 0, at_zero)),
    "sign": sign,
    "sgn": sign,
    "clamp": clamp,
    "clamp_min": clamp,
    "clamp_max": lambda x, max: clamp(x, max=max),
    "maximum": partial(extreme, "maximum"),
    "minimum": partial(extreme, "minimum"),
    "where": select,
    "masked_fill": lambda x, mask, value: select(mask, value, x),
    "lt": lambda a, b: a < b,
    "le": lambda a, b: a <= b,
    "gt": lambda a, b: a > b,
    "ge": lambda a, b: a >= b,
    "eq": partial(apply, "equal"),
    "ne": lambda a, b: 1 - apply("equal", a, b),
    "isnan": lambda x: 1 - apply("equal", x, x),
    "logical_not": lambda x: apply("equal", x, 0),
    "logical_and": lambda a, b: is_true(a) * is_true(b),
    "logical_or": lambda a, b: apply("maximum", is_true(a), is_true(b)),
    "logical_xor": lambda a, b: is_true(is_true(a) - is_true(b)),
    "hardtanh": hardtanh,
    "hardsigmoid": lambda x: hardtanh(x + 3, 0, 6) / 6,
    "hardswish": lambda x: x * hardtanh(x + 3, 0, 6) / 6,
    "leaky_relu": lambda x, negative_slope=0.01: select(x > 0, x, x * negative_slope),
    "_prelu_kernel": lambda x, weight: select(x > 0, x, x * weight),
    "threshold": lambda x, threshold, value: select(x <= threshold, value, x),
    "softshrink": lambda x, lambd=0.5: select(apply("abs", x) <= lambd, 0, x - sign(x) * lambd),
    "hardshrink": lambda x, lambd=0.5: select(apply("abs", x) <= lambd, 0, x),
    "elu": elu,
    "celu": lambda x, alpha=1: elu(x, alpha, 1, 1 / alpha),
    "silu": lambda x: x * sigmoid(x),
    "mish": lambda x: x * tanh(softplus(x)),
    "gelu": gelu,
    "glu": glu,
    "softplus": softplus,
    "log_sigmoid_forward": lambda x: (log_sigmoid(x), None),
    "sum": total,
    "cumsum": cumsum,
    "any": lambda x, *axes: largest(is_true(x), *axes),
    "all": lambda x, *axes: 1 - largest(apply("equal", x, 0), *axes),
    "mean": mean,
    "amax": largest,
    "amin": lambda x, *axes: -largest(-x, *axes),
    "max": lambda x, *axes: (largest(x, *axes), None),
    "min": lambda x, *axes: (-largest(-x, *axes), None),
    "var": variance,
    "std": lambda x, *axes, **options: root(variance(x, *axes, **options)),
    "var_mean": lambda x, *axes, **options: (variance(x, *axes, **options), mean(x, *axes)),
    "linalg_vector_norm": norm,
    "logsumexp": logsumexp,
    "_softmax": softmax,
    "_log_softmax": log_softmax,
    "native_layer_norm": layer_norm,
    "native_group_norm": group_norm,
    "native_batch_norm": batch_norm,
    "cudnn_batch_norm": lambda *arguments: (*batch_norm(*arguments), None),
    "_fused_rms_norm": rms_norm,
    "_thnn_fused_lstm_cell": lstm_cell,
    "_thnn_fused_gru_cell": gru_cell,
    "constant_pad_nd": pad,
    "mv": lambda matrix, vector: total(matrix * vector, -1),
    "fill": lambda x, value: x.full(0) + value,
    "zero": lambda x: x.full(0),
    "empty_like": lambda x, **_: x.full(0),
    "zeros_like": lambda x, **_: x.full(0),
    "ones_like": lambda x, **_: x.full(1),
    "full_like": lambda x, value, **_: x.full(value),
    "rand_like": lambda x, **_: x.uniform(),
    "randn_like": normal,
    "uniform_": lambda x, low=0, high=1, **_: x.uniform() * (high - low) + low,
    "normal_": normal,
    "bernoulli": lambda x, p=None, **_: x.uniform() < (x if p is None else p),
    "bernoulli_": lambda x, p=0.5, **_: x.uniform() < p,
    "native_dropout": dropout,
}
