"""A layer whose cell is written in Tile, with torch.nn.LSTM's interface."""

from typing import Any

import torch
from torch import Tensor, nn

from .._cells import Cell, parse_cell
from .._function import Function
from .._library import Handle, c, check, open_device
from .._options import create_layer, describe_layer, list_parameters
from ._layers import _Layer


class TileLayer(_Layer):
    """`cell` is Tile text, its file, an anyrnn.Function, or a name such as "sru".

    With several states, the state is a pair: the first, and the others side by side.
    """

    mode, bias, proj_size = "TILE", True, 0

    def __init__(
        self,
        cell: Cell,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        *,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        nn.Module.__init__(self)
        self.input_size, self.hidden_size, self.num_layers = input_size, hidden_size, num_layers
        self.batch_first, self.bidirectional = batch_first, bool(bidirectional)
        self.dropout = float(dropout)
        function = parse_cell(cell)
        layer = self._create(function, dtype or torch.get_default_dtype())
        self._source = function._source["source"].decode(errors="replace")
        self._entry = function._source["entry"] or ""
        self.output_size, widths = describe_layer(layer)
        self._has_cell_state = "cell" in widths

        listed = list_parameters(layer)
        if not listed:
            raise ValueError("the cell has no parameters, expected one, which holds the device")
        for name, shape, _ in listed:
            empty = torch.empty(shape, device=device, dtype=dtype)
            self.register_parameter(name, nn.Parameter(empty))
        names = self._flat_weights_names = [name for name, _, _ in listed]
        each = len(names) // (num_layers * (1 + self.bidirectional))
        self._all_weights = [names[first : first + each] for first in range(0, len(names), each)]
        self.reset_parameters()

    def _create(self, function: Function, dtype: torch.dtype) -> Handle:
        """A layer that describes the parameters, and never runs. It computes as one of `dtype`."""
        return create_layer(
            open_device(name=b"cpu", threads=1),
            function,
            "float64" if dtype == torch.float64 else "float32",
            self.input_size,
            self.hidden_size,
            num_layers=self.num_layers,
            bidirectional=self.bidirectional,
            dropout=self.dropout,
        )

    def reset_parameters(self) -> None:
        """As the cell's `init` attributes say, and otherwise as torch.nn.LSTM does."""
        weights: list[Tensor] = self._flat_weights
        dtype = torch.promote_types(weights[0].dtype, torch.float32)
        layer = self._create(Function(self._source, entry=self._entry or None), dtype)
        count = c.anyrnn_layer_parameter_elements(layer)
        flat = torch.empty(count, dtype=dtype, device="cpu")
        seed = int(torch.randint(2**62, (), device="cpu"))
        check(c.anyrnn_layer_initialize, layer, flat.data_ptr(), seed)
        with torch.no_grad():
            for weight, values in zip(
                weights, flat.split([w.numel() for w in weights]), strict=True
            ):
                weight.copy_(values.view_as(weight))

    def _export(self, input: Any, hx: Any, has_extras: bool) -> Any:
        raise NotImplementedError(
            "a TileLayer can't be exported: an export holds torch.nn's operators"
        )
