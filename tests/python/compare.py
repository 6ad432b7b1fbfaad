"""Compares two computations in their results and in all their gradients."""

import torch
from torch.utils._pytree import tree_leaves

# Relative L2 error of outputs and of gradients
TOLERANCES = {
    torch.float64: (1e-12, 1e-11),
    torch.float32: (1e-5, 1e-4),
    torch.float16: (2e-3, 5e-3),
    torch.bfloat16: (2e-2, 5e-2),
}


def assert_near(actual, expected, tolerance):
    assert actual.shape == expected.shape
    error = (actual.double() - expected.to(actual.device).double()).norm()
    assert error <= tolerance * expected.double().norm(), f"error {error} in {expected.norm()}"


def floats_in(tree):
    return [t for t in tree_leaves(tree) if torch.is_tensor(t) and t.is_floating_point()]


def gradients_of(results, sources):
    """Of a weighted sum, with weights that every dtype holds exactly."""
    generator = torch.Generator().manual_seed(1)
    weights = [
        torch.randint(-8, 9, t.shape, generator=generator, device="cpu") / 8 for t in results
    ]
    loss = sum((t.double() * w.to(t.device)).sum() for t, w in zip(results, weights, strict=True))
    return torch.autograd.grad(loss, sources, allow_unused=True, materialize_grads=True)


def assert_same(actual, expected, sources, expected_sources=None):
    actual, expected = floats_in(actual), floats_in(expected)
    outputs, gradients = TOLERANCES[actual[0].dtype]
    for ours, theirs in zip(actual, expected, strict=True):
        assert_near(ours, theirs, outputs)
    if sources:
        found = gradients_of(actual, sources), gradients_of(expected, expected_sources or sources)
        for ours, theirs in zip(*found, strict=True):
            assert_near(ours, theirs, gradients)


def randn(*shape, dtype=torch.float64):
    """The same numbers on any default device."""
    numbers = torch.randn(*shape, dtype=torch.float64, device="cpu")
    return numbers.to(torch.get_default_device(), dtype).requires_grad_()
