"""LSTM, GRU and RNN with torch.nn's arguments, parameters and results.

They don't derive from torch.nn's classes, because torch.compile refuses those.
"""

import copy
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize
from torch.nn.utils.rnn import PackedSequence

from .._library import BATCH_MAJOR, PACKED, TIME_MAJOR
from ._autograd import call, call_published
from ._scan import Lengths, as_tensor, autocast_dtype, is_exporting, scan_arguments
from ._stack import Frozen, Stack, publish, routine_of

Self = TypeVar("Self", bound="_Layer")


def _adopt(target: nn.Module, source: nn.Module) -> None:
    """Gives `target` the parameters, submodules, hooks and settings of `source`, shared."""
    for name, value in vars(source).items():
        if name not in ("_flat_weights", "_flat_weight_refs"):  # torch.nn's caches
            vars(target)[name] = copy.copy(value) if isinstance(value, dict | set | list) else value


def _recast(module: nn.Module, kind: type[nn.Module]) -> nn.Module:
    if parametrize.is_parametrized(module):  # its class was made for it, with a property for each
        members = {
            k: v for k, v in vars(type(module)).items() if k not in ("__dict__", "__weakref__")
        }
        kind = type(f"Parametrized{kind.__name__}", (kind,), members)
    recast = object.__new__(kind)
    _adopt(recast, module)
    return recast


class _Layer(nn.Module):
    _stock: ClassVar[type[nn.RNNBase]]
    recurrent_dropout = 0.0
    _frozen: Frozen | None = None
    _has_cell_state = False
    _source = _entry = ""  # of a cell written in Tile

    # What torch.nn's constructor sets
    mode: str
    input_size: int
    hidden_size: int
    num_layers: int
    bias: bool
    batch_first: bool
    dropout: float
    bidirectional: bool
    proj_size: int
    _flat_weights_names: list[str]
    _all_weights: list[list[str]]

    def __init__(self, *arguments: Any, recurrent_dropout: float = 0.0, **options: Any) -> None:
        super().__init__()
        if not 0 <= recurrent_dropout <= 1:
            raise ValueError(f"recurrent_dropout is {recurrent_dropout}, expected 0 to 1")
        _adopt(self, self._stock(*arguments, **options))
        self.recurrent_dropout = float(recurrent_dropout)

    def __getstate__(self) -> dict[str, Any]:
        """Later releases must read this, so it names no private class."""
        return super().__getstate__() | {"_frozen": self._frozen and self._frozen.parameters}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._frozen = None if state["_frozen"] is None else Frozen(state["_frozen"])

    reset_parameters: Callable[..., None] = nn.RNNBase.reset_parameters

    @property
    def all_weights(self) -> list[list[Tensor]]:
        return [[getattr(self, name) for name in names] for names in self._all_weights]

    @property
    def _flat_weights(self) -> list[Tensor]:
        own = self._parameters  # several times quicker than nn.Module's attributes
        return [
            own[name] if name in own else getattr(self, name) for name in self._flat_weights_names
        ]

    def flatten_parameters(self) -> None:
        """Not needed here: the parameters may lie anywhere."""

    def extra_repr(self) -> str:
        extra = f", recurrent_dropout={self.recurrent_dropout}" if self.recurrent_dropout else ""
        return nn.RNNBase.extra_repr(self) + extra

    def freeze(self: Self) -> Self:
        """Packs the parameters once, for inference.

        Until `unfreeze`, they get no gradients, and only load_state_dict and `to` change them.
        """
        dense = torch.contiguous_format
        self._frozen = Frozen([w.detach().clone(memory_format=dense) for w in self._flat_weights])
        return self

    def unfreeze(self: Self) -> Self:
        self._frozen = None
        return self

    def _apply(self: Self, *arguments: Any, **options: Any) -> Self:
        super()._apply(*arguments, **options)
        return self.freeze() if self._frozen else self

    def _load_from_state_dict(self, *arguments: Any, **options: Any) -> None:
        super()._load_from_state_dict(*arguments, **options)
        if self._frozen:  # not before the next call: parametrizations are loaded after this
            self._frozen = Frozen([])

    def _states(self, hx: Any, axes: int) -> list[Tensor | None]:
        count = 2 if self._has_cell_state else 1
        if hx is None:
            return [None] * count
        if count == 2 and (isinstance(hx, Tensor) or len(hx) != 2):
            raise RuntimeError("hx is not a pair, expected (h, c) for an LSTM or a like cell")
        states = list(hx) if count == 2 else [hx]
        for state in states:
            if not isinstance(state, Tensor):
                raise TypeError(f"hx has a {type(state).__name__}, expected a tensor")
            if state.dim() != axes:
                raise RuntimeError(f"hx is {state.dim()}-D, expected {axes}-D for this input")
        return states

    def _stack(
        self, device: torch.device, dtype: torch.dtype, layout: int, returns_cells: bool
    ) -> Stack:
        dropout = self.dropout if self.training and self.num_layers > 1 else 0.0
        recurrent_dropout = self.recurrent_dropout if self.training else 0.0
        return Stack(
            *(self.mode, device, dtype, self.input_size, self.hidden_size, self.num_layers),
            *(self.bias, self.bidirectional, self.proj_size, dropout, recurrent_dropout),
            *(layout, returns_cells, self._source, self._entry),
        )

    def _run(
        self,
        layout: int,
        dimensions: tuple[int, ...],
        tensors: list[Tensor | None],
        controls: tuple[Lengths, Any, Any],
        returns_cells: bool,
    ) -> list[Tensor]:
        """`tensors` are the input and the states."""
        if self._frozen is not None and not self._frozen.parameters:
            self.freeze()
        frozen = self._frozen
        weights = self._flat_weights if frozen is None else frozen.parameters
        device, dtype = weights[0].device, weights[0].dtype
        lowered = autocast_dtype(weights[0])
        is_compiling = torch.compiler.is_compiling()
        if lowered is not None and weights[0].is_cuda:  # narrow types are quicker only there
            dtype = lowered
            if is_compiling or frozen is None:
                weights = [each.to(dtype) for each in weights]
        if lowered is not None:
            tensors = [None if each is None else each.to(dtype) for each in tensors]
        elif tensors[0] is not None and tensors[0].dtype != dtype:
            raise ValueError(f"input is {tensors[0].dtype}, expected {dtype} like the parameters")

        stack = self._stack(device, dtype, layout, returns_cells)
        is_random = stack.dropout > 0 or stack.recurrent_dropout > 0
        arguments = scan_arguments(device, *controls, is_random) + tensors
        if is_compiling:
            outputs = call_published(publish(*stack), dimensions, [*arguments, *weights])
        elif frozen is None:
            outputs = call(routine_of(stack), dimensions, [*arguments, *weights])
        else:
            outputs = call(frozen.routine_of(stack), dimensions, arguments)
        return list(outputs) if lowered is None else [each.to(lowered) for each in outputs]

    def _run_packed(self, packed: PackedSequence, hx: Any, returns_cells: bool) -> list[Any]:
        data, batch_sizes, order, inverse = packed
        steps, batch = len(batch_sizes), int(batch_sizes[0]) if len(batch_sizes) else 0
        lengths = steps - torch.bincount(batch_sizes, minlength=batch).cumsum(0)[:batch]
        states = self._states(hx, 3)
        for state in states:
            if state is not None and state.size(1) != batch:
                raise RuntimeError(f"hx has a batch of {state.size(1)}, expected {batch}")
        if order is not None:
            states = [None if each is None else each.index_select(1, order) for each in states]
        dimensions = (steps, batch, len(data))
        outputs = self._run(
            PACKED, dimensions, [data, *states], (lengths, None, None), returns_cells
        )
        return [
            PackedSequence(each, batch_sizes, order, inverse)
            if each.dim() == 2
            else each
            if inverse is None
            else each.index_select(1, inverse)
            for each in outputs
        ]

    def _run_unbatched(
        self, x: Tensor, hx: Any, controls: tuple[Lengths, Any, Any], returns_cells: bool
    ) -> list[Tensor]:
        tensors = [
            None if each is None else each.unsqueeze(1) for each in (x, *self._states(hx, 2))
        ]
        lengths, mask, reset = (
            None if each is None else as_tensor(each).unsqueeze(-1) for each in controls
        )
        outputs = self._run(TIME_MAJOR, (len(x), 1), tensors, (lengths, mask, reset), returns_cells)
        return [each.squeeze(1) for each in outputs]

    def _export(self, input: Any, hx: Any, has_extras: bool) -> Any:
        if has_extras or (self.training and self.recurrent_dropout):
            raise NotImplementedError(
                "lengths, mask, reset, return_cells and recurrent_dropout can't be exported: "
                "an export holds torch.nn's operators"
            )
        stock = _recast(self, self._stock)
        stock.flatten_parameters = self.flatten_parameters  # cuDNN's would end up in the export
        stock._init_flat_weights()
        return stock.forward(input, hx)

    def forward(
        self,
        input: Tensor | PackedSequence,
        hx: Any = None,
        *,
        lengths: Lengths = None,
        mask: Tensor | None = None,
        reset: Tensor | None = None,
        return_cells: bool = False,
    ) -> Any:
        """As torch.nn's. `mask` and `reset` are shaped like the input without its last axis.

        With `return_cells`, an LSTM also returns the last layer's cell state at every step.
        """
        controls = (lengths, mask, reset)
        has_controls = lengths is not None or mask is not None or reset is not None
        if return_cells and not self._has_cell_state:
            raise ValueError(
                f"return_cells is set, expected an LSTM: {self.mode} has no cell state"
            )
        if is_exporting():
            return self._export(input, hx, has_controls or return_cells)

        if isinstance(input, PackedSequence):
            if has_controls:
                raise ValueError(
                    "lengths, mask or reset is given, expected none with a PackedSequence"
                )
            outputs = self._run_packed(input, hx, return_cells)
        elif input.dim() == 3:
            sizes = input.shape
            dimensions = (sizes[1], sizes[0]) if self.batch_first else (sizes[0], sizes[1])
            layout = BATCH_MAJOR if self.batch_first else TIME_MAJOR
            tensors = [input, *self._states(hx, 3)]
            outputs = self._run(layout, dimensions, tensors, controls, return_cells)
        elif input.dim() == 2:
            outputs = self._run_unbatched(input, hx, controls, return_cells)
        else:
            raise ValueError(f"input is {input.dim()}-D, expected 2-D or 3-D")
        if self._has_cell_state:
            return outputs[0], (outputs[1], outputs[2]), *outputs[3:]
        return outputs[0], outputs[1]


class LSTM(_Layer):
    """torch.nn.LSTM, with `recurrent_dropout` and the further arguments of `forward`."""

    _stock = nn.LSTM
    _has_cell_state = True


class GRU(_Layer):
    """torch.nn.GRU, with `recurrent_dropout` and the further arguments of `forward`."""

    _stock = nn.GRU


class RNN(_Layer):
    """torch.nn.RNN, with `recurrent_dropout` and the further arguments of `forward`."""

    _stock = nn.RNN


def _swap(
    model: nn.Module, kinds: Mapping[Any, Any], swapped: dict[nn.Module, nn.Module]
) -> nn.Module:
    if model not in swapped:
        kind = kinds.get(parametrize.type_before_parametrizations(model))
        swapped[model] = _recast(model, kind) if kind else model
        if kind and issubclass(kind, nn.RNNBase):
            swapped[model]._init_flat_weights()
        for name, child in model._modules.items():
            if child is not None:
                model._modules[name] = _swap(child, kinds, swapped)
    return swapped[model]


def convert(model: nn.Module) -> nn.Module:
    """Swaps every torch.nn.LSTM, GRU and RNN in `model` for ours, with the same parameters.

    Returns `model`, or its replacement if it is such a layer itself. Subclasses are left alone.
    """
    return _swap(model, {ours._stock: ours for ours in (LSTM, GRU, RNN)}, {})


def revert(model: nn.Module) -> nn.Module:
    """The opposite of `convert`. Refuses a layer whose recurrent dropout would be lost."""
    for name, module in model.named_modules():
        if isinstance(module, _Layer) and module.recurrent_dropout:
            raise ValueError(
                f"{name or 'the layer'} has recurrent_dropout {module.recurrent_dropout}, "
                "expected 0: torch.nn has none"
            )
    reverted = _swap(model, {ours: ours._stock for ours in (LSTM, GRU, RNN)}, {})
    for module in reverted.modules():
        if isinstance(module, nn.RNNBase):
            vars(module).pop("_frozen", None)  # so that it pickles without anyrnn
    return reverted
