"""Seeded random contractions as Tile text, against a brute-force evaluator."""

import functools
import itertools
import operator
import random

import numpy as np
import pytest

import anyrnn

RANKS = [0, 1, 1, 1, 2, 2, 3]
AGGREGATIONS = {"+": operator.add, "*": operator.mul, ">": max, "<": min, "=": None}
TERMS = {
    "A[{}]": lambda a: a,
    "A[{}] * B[{}]": operator.mul,
    "A[{}] + B[{}]": operator.add,
    "A[{}] == B[{}]": operator.eq,
    "A[{}] == B[{}] ? C[{}]": lambda a, b, c: c * (a == b),
}


def draw_index(draw, variables):
    """Text that is both Tile and Python."""
    text = draw.choice(variables)
    if draw.random() < 0.55:
        return text
    text = draw.choice(["", "", "-", "2*", "3 * "]) + text
    text += draw.choice(["", f" + {draw.choice(variables)}", f" - {draw.choice(variables)}"])
    text += draw.choice(["", "", " + 1", " - 2", " + N - 1"])
    return f"({text}) / {draw.choice([2, 3, -2])}" if draw.random() < 0.15 else text


class Contraction:
    def __init__(self, seed):
        draw = random.Random(seed)
        self.aggregation = draw.choice(list(AGGREGATIONS))
        self.term = draw.choice([*TERMS, "A[{}]", "A[{}] * B[{}]"])
        variables = "ijk"[: draw.randint(1, 3)]
        self.names = "YABC"[: 1 + self.term.count("[")]
        self.shapes = [draw.choices(range(1, 6), k=draw.choice(RANKS)) for _ in self.names]
        self.indices = [[draw_index(draw, variables) for _ in shape] for shape in self.shapes]
        bare = {index for indices in self.indices for index in indices}
        self.constraints = [
            (each + draw.choice(["", " + 1"]), draw.randint(2, 4))
            for each in variables
            if each not in bare
        ]
        if draw.random() < 0.3:
            self.constraints.append((draw_index(draw, variables), draw.randint(0, 4)))
        self.has_default = draw.random() < 0.3
        self.assignments = self._list_assignments(variables)

        result, *operands = (", ".join(indices) for indices in self.indices)
        statement = f"Y[{result} : {str(self.shapes[0])[1:-1]}] = "
        statement += f"{self.aggregation}({self.term.format(*operands)})"
        statement += "".join(f", {index} < {bound}" for index, bound in self.constraints)
        self.text = f"""function ({", ".join(self.names[1:])}, Z, Weights, Sized[N]) -> (O, Y) {{
            {statement}{" default Z" * self.has_default}; O = Y * Weights; }}"""

    def _list_assignments(self, variables):
        """For each, the element of every tensor. A bare index or a constraint keeps each
        variable within -1 to 4."""
        found = []
        for values in itertools.product(range(-1, 5), repeat=len(variables)):
            known = dict(zip(variables, values, strict=True), N=3)
            at = [[eval(index, known) for index in indices] for indices in self.indices]
            if all(0 <= eval(index, known) < bound for index, bound in self.constraints) and all(
                index % 1 == 0 and 0 <= index < size
                for indices, shape in zip(at, self.shapes, strict=True)
                for index, size in zip(indices, shape, strict=True)
            ):
                found.append([tuple(map(int, indices)) for indices in at])
        return found

    def evaluate(self, operands, default):
        terms = {}
        for result, *places in self.assignments:
            factors = [operand[place] for operand, place in zip(operands, places, strict=True)]
            terms.setdefault(result, []).append(TERMS[self.term](*factors))
        y = default.copy() if self.has_default else np.zeros_like(default)
        y = y.astype(bool) if self.term == "A[{}] == B[{}]" else y
        for place, listed in terms.items():
            y[place] = functools.reduce(AGGREGATIONS[self.aggregation], listed)
        return y

    def has_gradient(self):
        return self.aggregation in "+=" or (self.aggregation in "<>" and len(self.names) == 2)


def check_contraction(seed, dtype):
    case = Contraction(seed)
    function = anyrnn.Function(case.text)
    rng = np.random.default_rng(seed)
    default, *operands = (np.array(rng.integers(-2, 3, shape), dtype) for shape in case.shapes)
    weights = rng.integers(1, 9, default.shape).astype(np.float32)
    written = [assignment[0] for assignment in case.assignments]
    if case.aggregation == "=":
        try:  # a refusal may be cautious
            function(*operands, default, weights, np.zeros(3, bool))
        except ValueError as error:
            assert "assigned twice" in str(error)
            return
        assert len(set(written)) == len(written), case.text
    _, y = function(*operands, default, weights, np.zeros(3, bool))
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(y, case.evaluate(operands, default), case.text, strict=True)
    if dtype != np.float64 or not case.has_gradient():
        return

    # Away from ties, the result is linear in each tensor, so a difference is exact.
    arrays = [*operands, default]
    if "==" not in case.term:
        arrays = [np.array(rng.normal(size=each.shape)) for each in arrays]
    gradients = function.grad(*case.names[1:], "Z")(*arrays, weights, np.zeros(3, bool))
    for moved, gradient in enumerate(gradients):
        if "==" in case.term and (moved < 2 or "?" not in case.term):
            assert not gradient.any(), case.text
            continue
        step = 1e-7 * rng.normal(size=gradient.shape)
        ends = [
            [np.array(each + sign * step) if i == moved else each for i, each in enumerate(arrays)]
            for sign in (1, -1)
        ]
        high, low = ((case.evaluate(end[:-1], end[-1]) * weights).sum() for end in ends)
        assert (gradient * step).sum() == pytest.approx((high - low) / 2, abs=1e-11), case.text


@pytest.mark.parametrize(
    ("dtype", "first"), [(np.float64, 0), (np.float32, 1000), (np.int8, 2000), (np.int64, 3000)]
)
def test_contractions_and_their_gradients(dtype, first):
    for seed in range(first, first + 150):
        check_contraction(seed, dtype)
