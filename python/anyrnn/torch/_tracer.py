"""Watches the ATen operations of one call of a cell, and writes down its graph."""

import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch._decomp import core_aten_decompositions
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from ._columns import Columns, Symbol, Untraceable
from ._outside import Outside, Slot, storage_of
from ._rules import RULES, detach, is_true, row_product, scaled, truncate

# These copy elements of their first argument, so they are run on the codes.
_MOVES = {"clone", "cat", "stack", "flip", "roll", "repeat", "expand", "index_select", "index"}
_ALIASES = {"_unsafe_view", "unsafe_split", "unsafe_split_with_sizes", "unsqueeze_", "squeeze_"}
# These take a size, and are their twin's rule on a tensor of that size.
_FACTORIES = {
    prefix + name: f"{name}_like"
    for name in ("empty", "zeros", "ones", "full", "rand", "randn")
    for prefix in ("", "new_")
}


STRAIGHT_THROUGH = "Write a surrogate gradient as soft + (hard - soft).detach()"


def _users_line() -> str:
    own = (Path(torch.__file__).parent, Path(__file__).parent)
    for frame in reversed(traceback.extract_stack()):
        if not any(map(Path(frame.filename).is_relative_to, own)):
            return "\n" + traceback.format_list([frame])[0].rstrip()
    return ""


def _refusal(operation: object, reason: object) -> Exception:
    return NotImplementedError(f"can't trace the cell: {operation} {reason}{_users_line()}")


def _tensors_in(tree: Any) -> list[Tensor]:
    return [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, Tensor)]


class Tracer(TorchDispatchMode):
    """Tensors that depend on the batch have codes, kept by storage so that views share them."""

    def __init__(self, cell: nn.Module, batch: int, dtype: torch.dtype) -> None:
        super().__init__()
        self.columns = Columns(batch)
        self.outside = Outside(cell)
        self.parameters: dict[Slot, tuple[int, ...]] = {}  # what the graph takes from outside
        self._shadows: dict[int, tuple[Tensor, Tensor]] = {}
        self._detached: list[tuple[Tensor, Tensor]] = []  # a view, and the copy that stands for it
        self._dtype = dtype
        self._made: Tensor | None = None  # by the operation before, if that was a factory
        self._decomposing = False

    def is_traced(self, tensor: Tensor) -> bool:
        return storage_of(tensor) in self._shadows

    def _shadow(self, tensor: Tensor) -> Tensor:
        if not self.is_traced(tensor):
            elements = tensor.untyped_storage().nbytes() // tensor.element_size()
            self._shadows[storage_of(tensor)] = (tensor, torch.full([elements], -1, device="cpu"))
        shadow = self._shadows[storage_of(tensor)][1]
        return shadow.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())

    def assign(self, tensor: Tensor, codes: Tensor) -> None:
        is_same_size = codes.numel() == tensor.numel()
        self._shadow(tensor).copy_(codes.reshape(tensor.shape) if is_same_size else codes)

    def _parameter(self, slot: Slot, shape: Sequence[int]) -> int:
        self.parameters.setdefault(slot, tuple(shape))
        return list(self.parameters).index(slot)

    def symbol(self, tensor: Tensor) -> Symbol:
        if tensor.is_complex():
            raise Untraceable("works on complex numbers")
        if self.is_traced(tensor):
            codes = self._shadow(tensor).clone()
            if (codes < 0).any():
                raise Untraceable("uses a result that is not supported, such as the indices of max")
            return Symbol(self.columns, codes)
        self.outside.settle(tensor)
        number = self._parameter(self.outside.slot_of(tensor), tensor.shape)
        node = self.columns.add("vector", tensor.numel(), (), number)
        return Symbol(self.columns, self.columns.codes_of(node).view(tensor.shape))

    def _has_batch(self, tensor: Tensor) -> bool:
        return any(size and size % self.columns.batch == 0 for size in tensor.shape)

    def _product(self, a: Tensor, b: Tensor) -> Symbol:
        """[M, K] times [K, N], or a batch of those."""
        if self.is_traced(a) == self.is_traced(b):
            return row_product(self.symbol(a), self.symbol(b))
        if a.dim() == 3:
            pairs = zip(self._members(a), self._members(b), strict=True)
            return Symbol(self.columns, torch.stack([self._product(*pair).codes for pair in pairs]))
        is_on_left = self.is_traced(b)
        rows, matrix = (b, a) if is_on_left else (a, b)
        self.outside.settle(matrix)
        slot, is_transposed = self.outside.without_transposes(self.outside.slot_of(matrix))
        number = self._parameter(slot, matrix.shape[:: -1 if is_transposed else 1])
        detail = (number, is_transposed != is_on_left)
        width = matrix.shape[0 if is_on_left else 1]
        codes = self.symbol(rows).codes
        result = self.columns.along_last_axis(
            codes.T if is_on_left else codes,
            lambda x: self.columns.add("product", width, [x], detail),
        )
        return Symbol(self.columns, result.T if is_on_left else result)

    def _members(self, tensor: Tensor) -> Sequence[Tensor]:
        if self.is_traced(tensor):
            return tensor.unbind()
        members: Sequence[Tensor] = self.outside.record(torch.ops.aten.unbind.int, [tensor], {})
        return members

    def _move(self, operation: Any, arguments: Sequence[Any], options: dict[str, Any]) -> Symbol:
        for index in _tensors_in(arguments[1:]):
            if self.is_traced(index) or not self.outside.is_fixed(self.outside.slot_of(index)):
                raise Untraceable("has indices that may change")
        data = pytree.tree_map_only(Tensor, lambda each: self.symbol(each).codes, arguments[0])
        codes = operation(data, *pytree.tree_map_only(Tensor, Tensor.cpu, arguments[1:]), **options)
        if not self.columns.rows_of(codes).any():  # a parameter, repeated along the batch
            codes = codes + self.columns.rows_along_batch(codes.shape)
        return Symbol(self.columns, codes)

    def _convert(self, x: Tensor, dtype: torch.dtype) -> Symbol:
        if dtype == torch.bool:
            return is_true(self.symbol(x))
        if dtype.is_floating_point and dtype.itemsize < min(4, self._dtype.itemsize):
            raise Untraceable(f"rounds to {dtype}, which is narrower than the state")
        loses_fraction = x.is_floating_point() and not dtype.is_floating_point
        return truncate(self.symbol(x)) if loses_fraction else self.symbol(x)

    def _symbols(
        self, operation: Any, arguments: Sequence[Any], options: dict[str, Any], result: Any
    ) -> Any:
        """The symbol of each of the operation's results, or NotImplemented."""
        name = operation.overloadpacket.__name__
        plain = name.removesuffix("_")
        if plain.startswith("bitwise_") and result.dtype == torch.bool:
            plain = plain.replace("bitwise", "logical")
        if name in _MOVES:
            return self._move(operation, arguments, options)
        if name in ("_to_copy", "copy_"):
            return self._convert(arguments[name == "copy_"], result.dtype)
        if name in _FACTORIES:
            blank = Symbol(self.columns, self.columns.rows_along_batch(result.shape))
            return RULES[_FACTORIES[name]](blank, *arguments[1 + name.startswith("new_") :])
        if name in ("mm", "bmm"):
            return self._product(*arguments)
        if plain in ("addmm", "baddbmm"):
            product = scaled(self._product(*arguments[1:]), options.get("alpha", 1))
            beta = options.get("beta", 1)
            return product + scaled(self.symbol(arguments[0]), beta) if beta else product
        if name == "_fused_rms_norm" and arguments[3] is None:  # eps, which depends on the type
            sums = torch.promote_types(arguments[0].dtype, torch.float32)
            arguments = [*arguments[:3], torch.finfo(sums).eps]
        rule = RULES.get(name) or RULES.get(plain)
        if rule is None or "out" in options:
            return NotImplemented
        symbols, named = pytree.tree_map_only(Tensor, self.symbol, (arguments, options))
        made = rule(*symbols, **named)
        adds_truths = plain == "add" and result.dtype == torch.bool
        return is_true(made) if adds_truths else made

    def _decompose(self, operation: Any, arguments: Sequence[Any], options: dict[str, Any]) -> Any:
        decomposition = core_aten_decompositions().get(operation)
        if decomposition is None or operation._schema.is_mutable:
            raise Untraceable("is not supported")
        was_decomposing, self._decomposing = self._decomposing, True
        try:
            with self:
                result = decomposition(*arguments, **options)
        finally:
            self._decomposing = was_decomposing
        if result is NotImplemented:
            raise Untraceable("is not supported")
        return result

    def _trace(self, operation: Any, arguments: Sequence[Any], options: dict[str, Any]) -> Any:
        name = operation.overloadpacket.__name__
        is_traced = any(map(self.is_traced, _tensors_in((arguments, options))))
        if not is_traced or name in _FACTORIES:
            may_gain_batch = name in _FACTORIES or name in ("expand", "repeat")
            if not may_gain_batch or not self._has_batch(operation(*arguments, **options)):
                if is_traced:  # new_zeros and the like, which take no more than its type
                    arguments = [self._blank_like(arguments[0]), *arguments[1:]]
                return self.outside.record(operation, arguments, options)
        elif operation.is_view or name in _ALIASES:
            return self._view(operation, arguments, options)
        if operation._schema.is_mutable:
            self._check_change(options.get("out", arguments[0]))
        if name in ("_local_scalar_dense", "equal", "is_nonzero"):
            raise Untraceable("reads a tensor's value into Python, so that it could steer the code")

        result = operation(*arguments, **options)
        result = result.clone() if name == "expand" else result
        symbols = self._symbols(operation, arguments, options, result)
        if symbols is NotImplemented:
            return self._decompose(operation, arguments, options)
        for tensor, symbol in zip(_tensors_in(result), pytree.tree_leaves(symbols), strict=True):
            if symbol is None:
                self._shadow(tensor)
            else:
                self.assign(tensor, (symbol if torch.is_grad_enabled() else detach(symbol)).codes)
        if operation._schema.is_mutable:
            for view, copy in self._detached:
                if storage_of(view) == storage_of(result):
                    self._assign_detached(copy, view)
        return result

    def _check_change(self, tensor: Any) -> None:
        if not isinstance(tensor, Tensor) or not self.is_traced(tensor):
            raise Untraceable("changes a tensor that is not the step's own")
        is_detached = any(storage_of(copy) == storage_of(tensor) for _, copy in self._detached)
        if is_detached or (tensor.requires_grad and not torch.is_grad_enabled()):
            raise Untraceable(f"changes a tensor behind autograd's back. {STRAIGHT_THROUGH}")

    def _assign_detached(self, copy: Tensor, view: Tensor) -> None:
        is_known = view.numel() and (self._shadow(view) >= 0).all()
        self.assign(copy, detach(self.symbol(view)).codes if is_known else self._shadow(view))

    def _blank_like(self, tensor: Tensor) -> Any:
        options = {"dtype": tensor.dtype, "device": tensor.device}
        return self.outside.record(torch.ops.aten.zeros.default, [[]], options)

    def _view(self, operation: Any, arguments: Sequence[Any], options: dict[str, Any]) -> Any:
        """A view shares its codes, unless it stops gradients: then it becomes a copy."""
        result = operation(*arguments, **options)
        if _tensors_in(result)[0].dtype != arguments[0].dtype:
            raise Untraceable("reinterprets bits")
        if torch.is_grad_enabled() and operation is not torch.ops.aten.detach.default:
            return result
        if arguments[0] is self._made:  # PyTorch itself detaches what a factory gives it
            return result

        def detached(view: Tensor) -> Tensor:
            copy = view.clone()
            self._detached.append((view, copy))
            self._assign_detached(copy, view)
            return copy

        return pytree.tree_map_only(Tensor, detached, result)

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        try:
            result = self._trace(func, args, kwargs or {})
            name = func.overloadpacket.__name__
            self._made = result if name in _FACTORIES or name.endswith("_like") else None
            return result
        except Untraceable as reason:
            if self._decomposing:  # the operation that the user wrote is the one to name
                raise
            raise _refusal(func, reason) from None


class PythonWatch(TorchFunctionMode):
    """Refuses the few ways of using a tensor that no ATen operation shows."""

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func == Tensor.data.__set__:
            raise _refusal("assigning to .data", f"is not supported. {STRAIGHT_THROUGH}")
        if func is Tensor.data_ptr:
            raise _refusal("data_ptr", "leads outside PyTorch, for example to a layer of anyrnn")
        if func is Tensor.register_hook:
            raise _refusal("register_hook", "would change the gradient in Python")
        if func in (Tensor.tolist, Tensor.numpy, Tensor.__array__):
            raise _refusal(func.__name__, "reads a tensor's value into Python")
        return func(*args, **kwargs or {})
