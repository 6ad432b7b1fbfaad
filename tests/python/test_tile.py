"""The Tile language, against NumPy and PyTorch. tests/test_tile.c has the mistakes and limits."""

import math

import numpy as np
import pytest
import torch
from torch.nn import functional as F

import anyrnn

INTEGERS = [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64]


def function_of(expressions, inputs, statements=""):
    outputs = ", ".join(f"O{i}" for i in range(len(expressions)))
    body = " ".join(f"O{i} = {each};" for i, each in enumerate(expressions))
    return anyrnn.Function(f"function ({', '.join(inputs)}) -> ({outputs}) {{{statements} {body}}}")


def assert_gives(expected, statements="", **inputs):
    """`expected` maps expressions to their exact values, in the right type."""
    results = function_of(list(expected), inputs, statements)(*inputs.values())
    results = results if len(expected) > 1 else [results]
    for (expression, wanted), result in zip(expected.items(), results, strict=True):
        np.testing.assert_array_equal(result, wanted, expression, strict=True)


def assert_matches(function, expected, given, tolerance, text=""):
    """In its result and its gradients."""
    arrays = [each.detach().numpy() for each in given]
    gradients = torch.autograd.grad(expected.sum(), given, materialize_grads=True)
    found = [function(*arrays), *function.grad()(*arrays)]
    for ours, theirs in zip(found, [expected.detach(), *gradients], strict=True):
        np.testing.assert_allclose(ours, theirs, tolerance, tolerance / 100, err_msg=text)


def floats(*numbers):
    return np.float32(numbers)


def test_precedence_and_constants():
    wholes = {
        "2 + 3 * 4 - -1": 15,
        "7 - 2 - 1": 4,
        "-7 / 2": -3,
        "mod(-7, 2)": -1,
        "1 ? 2 : 0 ? 3 : 4": 3,  # groups to the left
        "1 ^ 1 | 1": 0,  # ^ is looser than |
        "6 & 3 == 3": 0,
        "1 << 2 + 1": 8,
        "~5 >> 1": -3,
        "1 < 2 == 2 > 1": 1,
        "pow(3, 4) + max(1, 2) + abs(-3) + ceil(2) + round(-5)": 83,
        "as_int(ceil(7 / 2.0), 32)": 4,
        "broadcast(1, 5) + match(2, 2) + assert_fine(1 != 2)": 8,
        "element(tuple(1, tuple(2, 3)), 0) + add(1, neg(2))": 0,
    }
    reals = {"7 / 2.0": 3.5, "1e-3": 0.001, "12.5E+1": 125, "1.e2": 100, "1 / sqrt(16)": 0.25}
    assert_gives(
        {text: np.int32(value) for text, value in wholes.items()}
        | {text: np.float32(value) for text, value in reals.items()}
        | {"9007199254740993 + 2": np.int64(2**53 + 3), "4294967295": np.uint32(2**32 - 1)}
        | {"-9223372036854775807": np.int64(1 - 2**63)}
    )


def test_result_types():
    inputs = {"H": np.float16([1.5]), "F": floats(0.1), "D": np.float64([0.1]), "B": np.bool_([1])}
    inputs |= {"S": np.int8([-100]), "U": np.uint8([200]), "L": np.int64([2**40])}
    expected = {
        "H * 2": np.float16([3]),
        "H * 0.5": floats(0.75),
        "H + L * 0": np.float16([1.5]),
        "F == 0.1": np.bool_([True]),
        "D * 0.1": np.float64([0.1 * 0.1]),
        "S + U": np.int8([100]),
        "U + S": np.uint8([100]),
        "S < U": np.bool_([True]),
        "S + S": np.int8([56]),
        "U + 100": np.int32([300]),
        "L + 1": np.int64([2**40 + 1]),
        "B + B": np.bool_([True]),
        "~B | (B ^ B) | (B & (F < 0))": np.bool_([False]),
        "(F < 0) - B": np.int32([-1]),
        "B ? S : U": np.int8([-100]),
        "1.0 / ((F < 0) * -1)": floats(np.inf),
        "sqrt(U + 25)": floats(15),
        "relu(S)": floats(0),
    }
    assert_gives(expected, **inputs)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_are_exact(dtype):
    info = np.iinfo(dtype)
    a, b = np.random.default_rng(0).integers(info.min, info.max, (2, 3, 4), dtype, True)
    b |= 1
    picks = np.int32([2, -5, 0, 9, 2])
    added = np.zeros_like(a)
    np.add.at(added, [2, 0, 0], a)
    quotient = [
        abs(x) // abs(y) * (-1) ** (x * y < 0)
        for x, y in zip(*np.array([a, b], object).reshape(2, -1), strict=True)
    ]
    expected = {
        "A + B * A - -B": a + b * a + b,
        "A / B": np.array(quotient, dtype).reshape(a.shape),
        "(A & B) | (~A ^ B)": (a & b) | (~a ^ b),
        "A >> C": a >> 3,
        "A < B ? max(A, B) : min(A, abs(B))": np.where(a < b, b, np.minimum(a, abs(b))),
        "A != B": a != b,
        "as_uint(A, 8)": a.astype(np.uint8),
        "as_int(detach(floor(A)), 64)": a.astype(np.int64),
        "concat(slice(A, 1, 2), B)": np.concatenate([a[:, 1:3], b], 1),
        "reshape(A, 2, 6)": a.reshape(2, 6),
        "gather(A, Picks)": a[picks.clip(0, 2)],
        "scatter(A, slice(Picks, 0, 3), A)": added,
        "Sum": (a @ b.T).astype(dtype),
        "Same": np.eye(3, dtype=bool),
    }
    statements = """Sum[i, j : 3, 3] = +(A[i, k] * B[j, k]);
                    Same[i, j : 3, 3] = *(A[i, k] == A[j, k]);"""
    assert_gives(expected, statements, A=a, B=b, C=dtype(3), Picks=picks)


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.uint64])
def test_large_integer_tables_are_looked_up_exactly(dtype):
    """Comparing each index with each row would take minutes."""
    info, rng = np.iinfo(dtype), np.random.default_rng(0)
    table = rng.integers(info.min, info.max, 200_000, dtype, True)
    picks = rng.integers(0, len(table), len(table))
    picks[::2], table[::2] = 7, info.max
    sums = np.zeros_like(table)
    np.add.at(sums, picks, table)
    assert_gives({"gather(A, I)": table[picks], "scatter(A, I, A)": sums}, A=table, I=picks)
    counts = np.bincount(picks, minlength=len(table))
    slopes = function_of(["gather(A, I) + 2 * scatter(A, I, A)"], "AI").grad("A")(table, picks)
    np.testing.assert_array_equal(slopes, counts + 2)


def test_many_integer_parts_and_names():
    parts = {f"A{i}": np.full((2, i % 3), 2**40 + i) for i in range(1024)}
    assert_gives({f"concat({', '.join(parts)})": np.concatenate([*parts.values()], 1)}, **parts)


def test_casts():
    x = floats(-1.7, 2.9, 300.2, 0, np.nan, 1e20)
    expected = {
        "as_int(X, 32)": np.int32([-1, 2, 300, 0, 0, 2**31 - 1]),
        "as_uint(X, 8)": np.uint8([0, 2, 255, 0, 0, 255]),
        "as_bool(X)": x != 0,
        "as_float(slice(X, 0, 3), 16) * 1.0": x[:3].astype(np.float16).astype(np.float32),
        "as_uint((X < 0) * -1, 16)": np.uint16([65535, 0, 0, 0, 0, 0]),
        "as_uint(-1, 64)": np.uint64(2**64 - 1),
        "as_uint(X < 0, 32) * -1": np.uint32([2**32 - 1, 0, 0, 0, 0, 0]),
    }
    assert_gives(expected, X=x)
    assert_gives({"as_float(X, 64) / 3": x.astype(np.float64) / 3}, X=x)
    wide = np.float64([0.1, 2**24 + 1])
    assert_gives({"as_float(as_float(X, 32), 64)": wide.astype(np.float32).astype(float)}, X=wide)


CONTRACTIONS = [
    ("Y[t : T] = +(X[t - k] * K[k]);", [1, 2, 3, 4], [10, 21, 32, 43]),
    ("Y[t : T] = >(X[t + k]), k < 2;", [-3, -1, -2], [-1, -1, -2]),
    ("Y[t : T] = >(X[t + k]);", [9, 1, 2], [9, 9, 9]),
    ("Y[2*t + 1 : 2*T] = =(X[t]);", [5, 7], [0, 5, 0, 7]),
    ("Y[] = +(X[t]), t - 1 < 2;", [1, 2, 4, 8], 6),
    ("Y[:] = *(X[t]) no_defract;", [1, 2, 4, 8], 64),
    ("Y[t : (T + 1) / 2] = <(X[2t + k]), k < 2;", [3, 1, 4, 5, 9], [1, 4, 9]),
    ("Y[t : 2 * T] = +(X[t / 2]);", [3, 1], [3, 0, 1, 0]),
    ("Y[t : T] = +(X[(2*t + T) / 2]);", [3, 1, 4], [0, 0, 0]),
    ("Y[-(t + 1) + T : T] = =(X[t]);", [3, 1, 4], [4, 1, 3]),
    ("Y[t + 1 : T] = =(K[t]) default X;", [3, 1, 4, 5], [3, 10, 1, 5]),
    ("Z = -1; Y[t : T] = =(K[t]) default Z;", [3, 1, 4], [10, 1, -1]),
    ("Y[t : T] = +(X[t] + K[k]);", [1, 2], [13, 15]),
    ("I = index(X, 0); M[] = >(X[t]); Y[] = >(X[t] == M[] ? I[t]);", [1, 7, 2, 7, 3], 3),
    ("[[pid(sum)]] [[hint]] Y[$T : T] = +(X[k]), $T - k < T;", [1, 2], [1, 3]),
    ("Y[t : 2] = +(X[k] * K[t]);", [], [0, 0]),
    ("Y[t : T] = +(X[t] * K[k]);", [], []),
]


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_contractions(dtype):
    for statement, x, expected in CONTRACTIONS:
        function = anyrnn.Function(f"function (X[T], K) -> (Y) {{ {statement} }}")
        result = function(np.array(x, dtype), np.array([10, 1], dtype))
        np.testing.assert_array_equal(result, np.array(expected, dtype), statement, strict=True)


# The last two have few terms, among 10^10 pairs of indices.
AWKWARD = {
    "Y[n, 5*g + o, x : 2, 15, 9] = +(A[n, 4*g + c, x + k - 1] * B[5*g + o, c, k]), o < 5;": (
        [(2, 12, 9), (15, 4, 3)],
        lambda a, b: F.conv1d(a, b, padding=1, groups=3),
    ),
    "Y[i, j : 7, 6] = +(A[i, k] * B[k, j]), k - 2 < 5;": (
        [(7, 9), (9, 6)],
        lambda a, b: a[:, 2:7] @ b[2:7],
    ),
    "Y[i - j : 2] = +(A[i, k] * B[j, k]);": (
        [(100_000, 4), (100_000, 4)],
        lambda a, b: torch.stack([(a * b).sum(), (a[1:] * b[:-1]).sum()]),
    ),
    "Y[t : 100000] = +(A[i + j] * B[j]), i - t < 2, j - t < 2;": (
        [(200_002,), (100_001,)],
        lambda a, b: (a[:-2:2] + a[1:-1:2]) * b[:-1] + (a[1:-1:2] + a[2::2]) * b[1:],
    ),
}


@pytest.mark.parametrize("statement", AWKWARD, ids=["groups", "constraint", "band", "narrow"])
def test_products_whose_indices_are_no_box(statement):
    shapes, twin = AWKWARD[statement]
    given = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    assert_matches(function_of(["sin(Y)"], "AB", statement), twin(*given).sin(), given, 1e-8)


def test_shapes_lookups_and_empty_tensors():
    x = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    empty = np.zeros((3, 0), np.float32)
    expected = {
        "shape(X)": np.int32([2, 3, 4]),
        "shape(1)": np.int32([]),
        "index(X, 1)": np.indices(x.shape, np.int32)[1],
        "X / size(X, -1)": x / 4,
        "gather(X, I)": x[[[1], [0], [1]]],
        "gather(X, 1)": x[1],
        "scatter(gather(X, I), I, X)": x * floats(1, 2)[:, None, None],
        "E + 1": empty,
        "shape(E)": np.int32([3, 0]),
        "row_sum(E)": np.zeros((3, 1), np.float32),
        "concat(E, I, E)": floats([200], [0], [1]),
    }
    assert_gives(expected, X=x, I=np.uint8([[200], [0], [1]]), E=empty)


def test_functions_call_each_other():
    source = """
        /* Both parts,
           at once. */ function parts(X[N], Y[N]) -> (Sum, Gap) { Sum = X + Y; Gap = X - Y; }
        function (A, #b) -> (O, P) {
            S, G = parts(A, #b); O = tanh(S, G); P = Twice(element(parts(A, A), 0));
        }
        function tanh(X, Y) -> (Z) { Z = X * Y; } // hides the built-in one
        function Twice(X) -> (Y) { Y = 2 * X; }"""
    a, b = floats(3, 5), floats(1, 2)
    np.testing.assert_array_equal(anyrnn.Function(source)(a, b), [a * a - b * b, 4 * a])
    np.testing.assert_array_equal(anyrnn.Function(source, entry="parts")(a, b), [a + b, a - b])


def rounded(x):
    return x.sign() * (x.abs() + 0.5).floor()


WIDE, UNIT, POSITIVE = (-80, 80), (-1, 1), (0, 80)
SMOOTH = {
    "tan": (torch.tan, (-1.5, 1.5)),
    "asin": (torch.asin, UNIT),
    "acos": (torch.acos, UNIT),
    "atan": (torch.atan, WIDE),
    "sinh": (torch.sinh, WIDE),
    "cosh": (torch.cosh, WIDE),
    "recip": (torch.reciprocal, POSITIVE),
    "softplus": (lambda x: F.softplus(x, threshold=100), WIDE),
    "log_sigmoid": (F.logsigmoid, WIDE),
    "silu": (F.silu, (-1, 8)),
    "sigmoid": (torch.sigmoid, UNIT),
    "tanh": (torch.tanh, UNIT),
    "relu": (torch.relu, WIDE),
    "abs": (torch.abs, WIDE),
    "ceil": (torch.ceil, WIDE),
    "round": (rounded, WIDE),
    **{name: (getattr(torch, name), UNIT) for name in ["sin", "cos", "erf", "exp", "expm1"]},
    **{name: (getattr(torch, name), POSITIVE) for name in ["sqrt", "log", "log1p", "floor"]},
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_functions_and_their_slopes_are_accurate_in_every_element(dtype):
    shares = np.concatenate([np.linspace(0.0003, 0.9999, 200), 0.5 + np.geomspace(1e-7, 1e-2, 9)])
    inputs = {
        f"X{name}": (low + (high - low) * shares).astype(dtype)
        for name, (_, (low, high)) in SMOOTH.items()
    }
    calls = [f"{name}(X{name})" for name in SMOOTH]
    values = function_of(calls, inputs)(**inputs)
    slopes = function_of([" + ".join(calls)], inputs).grad()(**inputs)
    for name, value, slope in zip(SMOOTH, values, slopes, strict=True):
        x = torch.tensor(inputs[f"X{name}"], dtype=torch.float64, requires_grad=True)
        y = SMOOTH[name][0](x)
        y.sum().backward()
        unit = np.finfo(dtype).eps
        np.testing.assert_allclose(value, y.detach(), rtol=8 * unit, err_msg=name)
        # Near 1, PyTorch's slopes of asin and acos lose digits to 1 - x * x.
        room = 5000 if dtype == np.float64 and name in ("asin", "acos") else 32
        np.testing.assert_allclose(slope, x.grad, rtol=room * unit, err_msg=name)
    folded = function_of([f"{name}(0.75)" for name in SMOOTH], [])()
    expected = [each(torch.tensor(0.75, dtype=torch.float64)) for each, _ in SMOOTH.values()]
    np.testing.assert_array_equal(folded, np.float32(expected))


def test_functions_at_their_edges():
    x = floats(-2.5, -0.5, 0.49999997, 0.5, 8388609, np.inf)
    expected = {
        "round(X)": floats(-3, -1, 0, 1, 8388609, np.inf),
        "ceil(X)": np.ceil(x),
        "reverse_grad(X, 2)": x,
        "1 / abs(Z)": floats(np.inf, np.inf),
        "cosh(Z) + sinh(Z)": floats(1, 1),
        "sinh(-slice(X, 5, 1))": floats(-np.inf),
    }
    assert_gives(expected, X=x, Z=floats(0, -0.0))
    ends = function_of(["asin(X)", "acos(X)", "cosh(89 * X)"], "X")(floats(-1, 1))
    wanted = [[-math.pi / 2, math.pi / 2], [math.pi, 0], [math.cosh(89)] * 2]
    np.testing.assert_allclose(ends, wanted, rtol=5e-7)


HELPERS = {
    "linear(X, W, slice(G, 0, 3))": lambda x, w, g: F.linear(x, w, g[:3]),
    "matmul(linear(X, W), W)": lambda x, w, g: x @ w.T @ w,
    "layer_norm(X, G, G * G, 0.5)": lambda x, w, g: F.layer_norm(x, [4], g, g * g, 0.5),
    "layer_norm(X) * G": lambda x, w, g: F.layer_norm(x, [4]) * g,
    "rms_norm(X, G)": lambda x, w, g: F.rms_norm(x, [4], g, 1e-5),
    "builtin_softmax(X * 500, 2, 4) + softmax(X)": lambda x, w, g: (
        (x * 500).softmax(1) + x.softmax(1)
    ),
    "builtin_logsoftmax(X, 2, 4)": lambda x, w, g: x.log_softmax(1),
    "concat(row_sum(X), row_max(X), row_mean(X))": lambda x, w, g: torch.stack(
        [x.sum(1), x.amax(1), x.mean(1)], 1
    ),
    "lerp(X, clamp(X, -0.3, 0.3), G) * detach(G)": lambda x, w, g: (
        x.lerp(x.clamp(-0.3, 0.3), g) * g.detach()
    ),
    "builtin_binary_crossentropy(sigmoid(X), sigmoid(G), 1)": lambda x, w, g: (
        F.binary_cross_entropy_with_logits(x, g.sigmoid().expand_as(x), reduction="none")
    ),
    "pow(abs(X), G) + gather(W, as_int(row_sum(G) * 0 + 1.5, 32))": lambda x, w, g: (
        x.abs() ** g + w[1]
    ),
}


def test_helpers_and_their_gradients():
    given = [
        torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in [(2, 4), (3, 4), 4]
    ]
    for text, twin in HELPERS.items():
        assert_matches(function_of([f"sin({text})"], "XWG"), twin(*given).sin(), given, 1e-11, text)


GRADIENTS = [
    ("Y = abs(A) + 2 * relu(B);", [1, 1], [0, 0]),
    ("Y = max(A, B);", [1, 1], [0, 0]),
    ("Y = min(A, B);", [0, 0], [1, 1]),
    ("Y = softplus(A * 0 + B) + log_sigmoid(B);", [0, 0], [1, 1]),
    ("Y = as_float(A, 16) * 3 + as_int(B, 32) + floor(B) + (A > B);", [3, 3], [0, 0]),
    ("Y = reverse_grad(A, 2) + element(tuple(A, B), 1);", [-2, -2], [1, 1]),
    ("Y = builtin_binary_crossentropy(A + 0.5 - detach(A), B, 4);", [0.5, 0.5], [0, 0]),
    ("Y[] = >(B[i]);", [0, 0], [0.5, 0.5]),
    ("Y[i : 2] = =(A[i]), i < 1 default B;", [1, 0], [0, 1]),
]


def test_gradients_at_ties_casts_and_defaults():
    for statement, *expected in GRADIENTS:
        function = anyrnn.Function(f"function (A, B) -> (Y) {{ {statement} }}")
        a = floats(0, 0)
        np.testing.assert_allclose(function.grad()(a, a), expected, atol=1e-7, err_msg=statement)


def test_random_numbers():
    draw = anyrnn.Function(
        """function (State) -> (Next, Values) {
               Step = prng_step(State, 200, 300);
               Next = prng_state(Step); Values = prng_value(Step);
           }"""
    )
    zeros = np.zeros((3, 2048), np.uint32)
    state, first = draw(zeros)
    second = draw(state)[1]
    np.testing.assert_array_equal(draw(zeros)[1], first)
    assert (state.dtype, state.shape, first.dtype) == (np.uint32, zeros.shape, np.float32)
    counts, _ = np.histogram(first, 20, (0, 1))
    assert counts.sum() == first.size and first.max() < 1
    assert ((counts - 3000) ** 2 / 3000).sum() < 44  # chi-squared's 99.9th percentile
    for a, b in [(first, second), (first[1:], first[:-1]), (first[:, 1:], first[:, :-1])]:
        assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 0.015
