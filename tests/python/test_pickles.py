"""Pickles that the first release wrote. Never write those again: add others beside them."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn

import anyrnn
import anyrnn.torch

PICKLES = Path(__file__).parents[1] / "files" / "pickles"
X = np.linspace(-1, 1, 12, dtype=np.float32).reshape(3, 2, 2)


class Cell(nn.GRUCell):
    """The pickle of Recurrent names this."""

    def forward(self, x, h):
        h = super().forward(x, h)
        return h, h


def assert_is_public(made):
    assert b"anyrnn._" not in pickle.dumps(made)
    assert b"anyrnn.torch._" not in pickle.dumps(made)


@pytest.mark.parametrize("name", ["LSTM", "GRU", "RNN", "TileLayer", "Function", "Gradients"])
def test_a_stored_pickle_still_runs(name):
    made, expected = pickle.loads((PICKLES / f"{name}.pickle").read_bytes())
    assert type(made) is getattr(anyrnn, name)
    assert_allclose(made.input if name == "Gradients" else made(X)[0], expected, atol=1e-5)
    assert_is_public(made)


@pytest.mark.parametrize("name", ["LSTM", "GRU", "RNN", "TileLayer", "Recurrent"])
def test_a_stored_module_still_runs(name):
    made, expected = torch.load(PICKLES / f"{name}.pt", weights_only=False)
    assert type(made) is getattr(anyrnn.torch, name)
    state = torch.zeros(3, 2) if name == "Recurrent" else None
    assert_allclose(made(torch.from_numpy(X), state)[0].detach(), expected, atol=1e-5)
    assert_is_public(made)


def test_a_layer_keeps_its_draws_and_the_users_attributes():
    layer = anyrnn.GRU(2, 8, 2, dropout=0.5)
    layer.note = "mine"
    assert layer.__getstate__()["attributes"] == {"note": "mine"}
    twin = pickle.loads(pickle.dumps(layer))
    assert twin.note == "mine"
    assert_array_equal(twin(X, training=True)[0], layer(X, training=True)[0])
    assert type(pickle.loads(pickle.dumps(layer.parameters))) is dict
