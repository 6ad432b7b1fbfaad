"""A trained layer a step or a block at a time. docs/streams.md has the details."""

from ctypes import byref

import numpy as np
from numpy.typing import ArrayLike

from ._layers import Array, Layer, State, _dense
from ._library import TYPES, Handle, NetworkInfo, NetworkOptions, c, check, device_options
from ._options import layer_options, place_among


class Network:
    """A copy of a forward layer, packed for streams on the CPU. Threads can share one.

    `weights` is how the matrices are kept: "float32", "float16" or "int8".
    """

    def __init__(self, layer: Layer, weights: str = "float32") -> None:
        if not isinstance(layer, Layer):
            raise TypeError(f"layer is a {type(layer).__name__}, expected one such as anyrnn.LSTM")
        place_among("weights", weights, ["float32", "float16", "int8"])
        frozen = layer._engine.frozen
        self._handle = Handle(
            c.anyrnn_network_create,
            c.anyrnn_network_destroy,
            byref(layer_options(*layer._arguments, **layer._options)),
            (layer.flat if frozen is None else frozen).ctypes.data,
            byref(
                NetworkOptions(
                    isa=device_options(**layer._placement)["isa"], weights=TYPES[weights]
                )
            ),
        )
        self._info = NetworkInfo()
        check(c.anyrnn_network_describe, self._handle, byref(self._info))


class Stream:
    """One sequence on its way through a network. Its state starts at zero."""

    def __init__(self, network: Network) -> None:
        if not isinstance(network, Network):
            raise TypeError(f"network is a {type(network).__name__}, expected an anyrnn.Network")
        self._handle = Handle(c.anyrnn_stream_create, c.anyrnn_stream_destroy, network._handle)
        info = self._info = network._info
        widths = {"hidden": info.hidden_width, "cell": info.cell_width}
        self._shapes = {name: (info.layers, width) for name, width in widths.items() if width}

    def __call__(self, x: ArrayLike) -> Array:
        """The float32 output for one step [features], or for a block [steps, features]."""
        steps = np.shape(x)[:1] if np.ndim(x) > 1 else ()
        given = _dense("x", x, np.float32, (*steps, self._info.input_width))
        y = np.empty((*steps, self._info.output_width), np.float32)
        count = steps[0] if steps else 1
        check(c.anyrnn_stream_run, self._handle, count, given.ctypes.data, y.ctypes.data)
        return y

    def _exchange_state(self, function: object, parts: list[Array]) -> None:
        cell = parts[1].ctypes.data if len(parts) == 2 else None
        check(function, self._handle, parts[0].ctypes.data, cell)

    @property
    def state(self) -> State:
        """A copy, [layers, width]; for an LSTM, a pair (h, c). Assign to this to set it."""
        parts = [np.empty(shape, np.float32) for shape in self._shapes.values()]
        self._exchange_state(c.anyrnn_stream_get_state, parts)
        return tuple(parts) if len(parts) == 2 else parts[0]

    @state.setter
    def state(self, state: State) -> None:
        is_pair = len(self._shapes) == 2
        if is_pair and not (isinstance(state, tuple | list) and len(state) == 2):
            raise TypeError(f"the state is a {type(state).__name__}, expected a pair (h, c)")
        given = zip(self._shapes.items(), state if is_pair else [state], strict=True)
        parts = [
            _dense(f"the {name} state", part, np.float32, shape) for (name, shape), part in given
        ]
        self._exchange_state(c.anyrnn_stream_set_state, parts)

    def reset(self) -> None:
        c.anyrnn_stream_reset(self._handle)
