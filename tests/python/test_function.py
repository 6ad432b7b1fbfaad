"""anyrnn.Function, against NumPy and PyTorch. ANYRNN_DEVICE picks the device."""

import concurrent.futures
import copy
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from ml_dtypes import bfloat16
from numpy.testing import assert_allclose, assert_array_equal

import anyrnn

random = np.random.default_rng(0)
SQUARE = "function (I) -> (O) { O = I * I; }"
AFFINE = "function (X, A, B) -> (Y, Z) { Z = X * A; Y = Z + B; }"
DENSE = """function (X[N, I], W[H, I], B[H]) -> (Y) {
    A[n, j : N, H] = +(X[n, k] * W[j, k]);
    Y = tanh(A + B);
}"""


def assert_same(actual, expected):
    assert isinstance(actual, np.ndarray)
    assert_array_equal(actual, expected, strict=True)


def test_squares_of_integers_and_their_gradient():
    square = anyrnn.Function(SQUARE)
    values = np.array([0, 1, 3, 4, 5, 6], np.int32)
    assert_same(square(values), np.array([0, 1, 9, 16, 25, 36], np.int32))
    assert_same(square.grad("I")(values), np.array([0, 2, 6, 8, 10, 12], np.float32))


def test_inputs_go_by_position_or_name_and_outputs_come_as_a_tuple():
    affine = anyrnn.Function(AFFINE)
    assert (affine.inputs, affine.outputs) == (("X", "A", "B"), ("Y", "Z"))
    x = np.arange(3, dtype=np.float32)
    y, z = affine(x, B=0.5, A=2)
    assert_same(y, x * 2 + 0.5)
    assert_same(z, x * 2)
    assert_same(affine.grad("B", output="Z")(x, 2, 0.5), np.float32(0))
    assert [each.tolist() for each in affine.grad()(x, 2, 0.5)] == [[2, 2, 2], 3, 3]


@pytest.mark.parametrize(
    ("dtype", "number", "result"),
    [
        (np.float64, 0.1, np.float64),
        (np.float32, 0.1, np.float32),
        (np.int32, 3, np.int32),
        (np.int32, 2**40 + 1, np.int64),
        (np.uint8, True, np.uint8),
    ],
)
def test_python_numbers_lose_nothing(dtype, number, result):
    x = np.array([1, 3], dtype)
    product = anyrnn.Function("function (X, A) -> (Y) { Y = X * A; }")(x, number)
    assert_same(product, x.astype(result) * result(number))


@pytest.mark.parametrize(
    "dtype", ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]
)
def test_a_result_has_its_operands_type(dtype):
    x = np.array([0, 3, 11], dtype)
    assert_same(anyrnn.Function(SQUARE)(x), x * x)


def test_bfloat16_is_computed_in_float32_and_rounded_once():
    x, w, b = (random.normal(size=size).astype(bfloat16) for size in [(5, 3), (4, 3), 4])
    dense = anyrnn.Function(DENSE)
    wide = [torch.tensor(np.float64(each), requires_grad=True) for each in (x, w, b)]
    y = torch.nn.functional.linear(*wide).tanh()
    expected = [y.detach(), *torch.autograd.grad(y.sum(), wide)]
    for ours, theirs in zip([dense(x, w, b), *dense.grad()(x, w, b)], expected, strict=True):
        assert ours.dtype == bfloat16
        assert_allclose(np.float64(ours), theirs, rtol=2**-8, atol=1e-6)


def test_an_integer_can_be_a_size_and_an_output_can_be_an_input():
    function = anyrnn.Function("function (X, Rows) -> (X, Y) { Y = reshape(X, Rows, 6 / Rows); }")
    assert function.outputs == ("X'", "Y")
    x = np.arange(6)
    for rows in (2, 3, 2):
        same, reshaped = function(x, rows)
        assert_same(same, x)
        assert_same(reshaped, x.reshape(rows, -1))


def test_a_cast_within_the_function_makes_its_arithmetic_float64():
    source = "function (X) -> (Y) { D = as_float(X, 64); Y = as_float((D + 1) - 1, 32); }"
    x = np.array([2**-30], np.float32)
    assert_same(anyrnn.Function(source)(x), x)


@pytest.mark.parametrize("factor", ["X", "X * 1.0009765625 + 100000.0"])
def test_a_product_of_float16_arrays_rounds_no_float32_operand(factor):
    function = anyrnn.Function(f"""function (X[N, I], W[H, I]) -> (Y) {{
        F = {factor};
        P[n, j : N, H] = +(F[n, k] * W[j, k]);
        Y = as_float(P, 16);
    }}""")
    x, w = random.normal(size=(16, 32)).astype("f2"), random.uniform(0, 0.01, (8, 32)).astype("f2")
    expected = eval(factor, {"X": x.astype("f8")}) @ w.T.astype("f8")
    assert_allclose(function(x, w), expected, rtol=2**-10, atol=1e-7)


def test_arrays_may_lie_in_memory_in_any_way():
    square = anyrnn.Function(SQUARE)
    x = np.arange(12, dtype=np.float32).reshape(3, 4)
    unaligned = np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1).reshape(3, 4)
    scattered = np.repeat(x[::-1], 2, 1)[::-1, ::2]
    for same in (np.asfortranarray(x), x.astype(">f4"), unaligned, scattered):
        assert_same(square(same), x * x)
    assert_same(square(np.broadcast_to(x[0], (3, 4))), np.tile(x[0] ** 2, (3, 1)))
    assert_same(square([1.5, 2]), np.array([2.25, 4]))
    assert_same(square(np.float32(3)), np.float32(9))


@pytest.mark.parametrize("shape", [(2048, 1), (67, 1, 3), (1031, 2), (4099,), (2, 3000)])
def test_elementwise_work_on_very_narrow_or_wide_rows(shape):
    x, a = random.integers(-9, 9, (2, *shape)).astype(np.float32)
    affine = anyrnn.Function(AFFINE)
    for b in (np.full((1, 1), 3, np.float32), x[..., :1], x[0]):
        y, z = affine(x, a, b)
        assert_same(y, x * a + b)
        assert_same(z, x * a)
    assert_same(affine.grad("X")(x, a, 1), a)


@pytest.mark.parametrize("shape", [(3, 1, 1), (3, 1, 70), (5, 70), (5, 1)])
def test_a_broadcast_operands_gradient_is_summed(shape):
    x, a = (random.integers(-9, 9, each).astype(np.float32) for each in ((3, 5, 70), shape))
    affine = anyrnn.Function(AFFINE)
    assert_same(affine(x, a, 0)[0], x * a)
    assert_same(affine.grad("A")(x, a, 0), torch.tensor(x).sum_to_size(shape).numpy())


def test_empty_arrays():
    dense = anyrnn.Function(DENSE)
    b = np.array([0.0, 100.0])
    assert_same(dense(np.ones((0, 3)), np.ones((2, 3)), b), np.ones((0, 2)))
    assert_same(dense(np.ones((1, 0)), np.ones((2, 0)), b), np.array([[0.0, 1.0]]))
    by_x, by_w = dense.grad("X", "W")(np.ones((0, 3)), np.ones((2, 3)), b)
    assert_same(by_x, np.ones((0, 3)))
    assert_same(by_w, np.zeros((2, 3)))


def test_first_and_second_derivatives_match_pytorch():
    arrays = [random.normal(size=shape) for shape in ((5, 3), (4, 3), (4,))]
    x, w, b = tensors = [torch.tensor(array, requires_grad=True) for array in arrays]
    first = torch.autograd.grad(torch.tanh(x @ w.T + b).sum(), tensors, create_graph=True)
    second = torch.autograd.grad(first[1].sum(), tensors)
    dense = anyrnn.Function(DENSE)
    ours = (*dense.grad()(*arrays), *dense.grad("W").grad()(*arrays))
    for actual, expected in zip(ours, first + second, strict=True):
        assert_allclose(actual, expected.detach(), rtol=1e-11)


def test_the_examples_attention_ignores_padding_and_matches_pytorch():
    source = (Path(__file__).parents[2] / "examples/sentiment.tile").read_text()
    attend = anyrnn.Function(source, entry="attend")
    states, lengths = random.normal(size=(3, 7, 16)), np.array([7, 1, 4])
    given = torch.tensor(states, requires_grad=True)
    rows = [given[None, row, :length] for row, length in enumerate(lengths)]
    attention = torch.nn.functional.scaled_dot_product_attention
    expected = torch.cat([attention(row, row, row).mean(1) for row in rows])
    expected.sum().backward()
    embed = anyrnn.Function(source, entry="embed")
    _, real = embed(np.ones((1, 1)), np.zeros((3, 7), np.int32), lengths)
    assert_allclose(attend(states, real), expected.detach(), rtol=1e-10)
    assert_allclose(attend.grad("States")(states, real), given.grad, rtol=1e-10)


def test_the_examples_loss_and_adam_match_pytorch():
    source = (Path(__file__).parents[2] / "examples/sentiment.tile").read_text()
    gradient = anyrnn.Function(source, entry="classify").grad("Weight")
    adam = anyrnn.Function(source, entry="adam")
    x, weight = (random.normal(size=shape).astype("f4") for shape in ((6, 4), (1, 4)))
    bias, labels = np.zeros(1, "f4"), np.array([[1], [0], [1], [1], [0], [0]], "f4")
    twin = torch.tensor(weight, requires_grad=True)
    optimizer = torch.optim.Adam([twin], 0.003)
    mean = square = np.zeros_like(weight)
    for step in (1.0, 2.0, 3.0):
        weight, mean, square = adam(weight, gradient(x, weight, bias, labels), mean, square, step)
        optimizer.zero_grad()
        logits = torch.tensor(x) @ twin.T
        torch.nn.functional.binary_cross_entropy_with_logits(
            logits, torch.tensor(labels)
        ).backward()
        optimizer.step()
    assert_allclose(weight, twin.detach(), atol=1e-6)


def test_copies_pickles_and_threads():
    gradient = anyrnn.Function(SQUARE.encode()).grad("I")
    x = np.arange(4, dtype=np.float32)
    assert_same(gradient(x), 2 * x)
    for twin in (pickle.loads(pickle.dumps(gradient)), copy.deepcopy(gradient)):
        assert_same(twin(x), 2 * x)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        for shift, result in enumerate(pool.map(lambda shift: gradient(x + shift), range(200))):
            assert_same(result, 2 * (x + shift))


@pytest.mark.parametrize(
    ("mistake", "kind", "words"),
    [
        (lambda f: f(1, 2), TypeError, r"B is missing, expected \(X, A, B\)"),
        (lambda f: f(1, 2, 3, 4), TypeError, "4 arguments"),
        (lambda f: f(1, 2, 3, X=4), TypeError, "X is given twice"),
        (lambda f: f(1, 2, C=4), TypeError, "no input C"),
        (lambda f: f(1, 2j, 3), TypeError, "A has dtype complex128"),
        (lambda f: f(1, None, 3), TypeError, "A has dtype object"),
        (lambda f: f(np.ones(2), np.ones(3), 0), ValueError, r"\[2\](.|\n)*\[3\](.|\n)*\^"),
        (lambda f: f.grad("Y"), ValueError, "no input Y"),
        (lambda f: anyrnn.Function(Path("f.tile")), TypeError, "expected the function's text"),
        (lambda f: anyrnn.Function("", file="f.tile"), ValueError, "f.tile"),
        (lambda f: anyrnn.Function(SQUARE, device="abacus")(1), NotImplementedError, "abacus"),
    ],
)
def test_mistakes_are_named(mistake, kind, words):
    affine = anyrnn.Function(AFFINE)
    with pytest.raises(kind, match=words):
        mistake(affine)
    assert affine(2, 3, 4) == (10, 6)
