"""Model files, for the layers on NumPy arrays. docs/models.md has the details."""

import os
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ._function import _as_array
from ._layers import GRU, LSTM, RNN, Layer, TileLayer
from ._model import Model, Source, Stored, find_layer, reading, storage_of
from ._options import layer_options


def save(
    contents: Layer | Mapping[str, Layer | ArrayLike],
    path: str | os.PathLike[str],
    *,
    metadata: Mapping[str, str] | None = None,
) -> None:
    """Saves a layer, or layers and arrays by name. A failure leaves any old file whole."""
    if not isinstance(contents, Layer | Mapping):
        raise TypeError(f"contents is a {type(contents).__name__}, expected a layer or a dict")
    model = Model()
    named = {"": contents} if isinstance(contents, Layer) else contents
    # Layers go last, since each refuses the arrays that would be taken for its parameters.
    for name, each in sorted(named.items(), key=lambda item: isinstance(item[1], Layer)):
        if isinstance(each, Layer):
            options = layer_options(*each._arguments, **each._options)
            model.add_layer(name, options, each.flat, each.batch_first)
        else:
            array = _as_array(name, each)
            dtype = array.dtype.name
            model.add_tensor(name, Stored(dtype, array.view(storage_of(dtype))))
    model.add_metadata(metadata or {})
    model.save(path)


def load(
    source: Source,
    layer: str | None = None,
    *,
    cell: str | None = None,
    dtype: DTypeLike | None = None,
    **options: Any,
) -> Layer:
    """A layer from a model file's path or bytes. `options` are the constructors', such as `device`.

    `layer` picks one of several by name, and `cell` says "rnn_tanh" or "rnn_relu" where a plain
    PyTorch file can't. The dtype is the file's, except that bfloat16 becomes float32.
    """
    found = find_layer(source, layer, cell, None if dtype is None else np.dtype(dtype).name)
    dtype = found.dtype.replace("bfloat16", "float32") if dtype is None else dtype
    options = {"batch_first": found.batch_first, **found.options, **options, "dtype": dtype}
    sizes = found.input_size, found.hidden_size
    made: Layer
    if not isinstance(found.cell, str):
        made = TileLayer(found.cell, *sizes, **options)
    elif found.cell.startswith("rnn_"):
        made = RNN(*sizes, nonlinearity=found.cell.removeprefix("rnn_"), **options)
    else:
        made = {"lstm": LSTM, "gru": GRU}[found.cell](*sizes, **options)
    made.load({k: Stored(found.dtype, each).widened() for k, each in found.parameters.items()})
    return made


def load_tensors(source: Source) -> dict[str, NDArray[Any]]:
    """All tensors of a model file, such as a dense head's. bfloat16 becomes float32."""
    with reading(source) as contents:
        if contents.foreign:
            left_out = ", ".join(contents.foreign)
            warnings.warn(f"left out, since anyrnn lacks their dtype: {left_out}", stacklevel=2)
        return {name: tensor.widened() for name, tensor in contents.tensors.items()}
