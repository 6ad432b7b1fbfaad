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
__version__: str = _c.anyrnn_version().decode()
