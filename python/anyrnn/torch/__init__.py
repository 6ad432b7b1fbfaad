"""Drop-in recurrent layers for PyTorch, and any cell of your own at the same speed."""

from ._files import load, save
from ._layers import GRU, LSTM, RNN, convert, revert
from ._recurrent import Recurrent
from ._tile import TileLayer

__all__ = ["GRU", "LSTM", "RNN", "Recurrent", "TileLayer", "convert", "load", "revert", "save"]

# Pickles name a class by its module, and must outlast the private ones.
for _each in (GRU, LSTM, RNN, Recurrent, TileLayer):
    _each.__module__ = __name__
