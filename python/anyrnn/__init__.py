"""Fast recurrent layers. This module works on NumPy arrays; see also anyrnn.torch."""

from ._cells import cell_source
from ._files import load, load_tensors, save
from ._function import Function
from ._layers import GRU, LSTM, RNN, Gradients, TileLayer
from ._library import c as _c
from ._stream import Network, Stream

__all__ = [
    "GRU",
    "LSTM",
    "RNN",
    "Function",
    "Gradients",
    "Network",
    "Stream",
    "TileLayer",
    "cell_source",
    "load",
    "load_tensors",
    "save",
]

# Pickles name a class by its module, and must outlast the private ones.
for _each in (GRU, LSTM, RNN, Function, Gradients, TileLayer):
    _each.__module__ = __name__

__version__: str = _c.anyrnn_version().decode()
