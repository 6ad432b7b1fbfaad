"""Model files, for PyTorch's modules. docs/models.md has the details."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from .._function import Function
from .._library import TYPES
from .._model import Found, Model, Source, Stored, find_layer, text_name
from .._options import layer_options
from ._layers import GRU, LSTM, RNN, _Layer
from ._printer import print_cell
from ._recurrent import Recurrent
from ._routine import dtype_name
from ._tile import TileLayer

_CELLS = {nn.LSTMCell: "lstm", nn.GRUCell: "gru", nn.RNNCell: "rnn_"}
# The arguments and options of layer_options, and the parameters, whose own dtypes count if any
_Described = tuple[tuple[Any, ...], dict[str, Any], dict[str, Tensor]]
_KINDS = (_Layer, Recurrent, nn.LSTM, nn.GRU, nn.RNN, *_CELLS)


def _stored(name: str, tensor: Any) -> Stored:
    if not isinstance(tensor, Tensor) or dtype_name(tensor.dtype) not in TYPES:
        kind = tensor.dtype if isinstance(tensor, Tensor) else type(tensor).__name__
        raise TypeError(f"{name} is a {kind}, expected a tensor of one of {', '.join(TYPES)}")
    dense = tensor.detach().cpu().contiguous()
    bits = dense.view(torch.uint16) if dense.dtype == torch.bfloat16 else dense
    return Stored(dtype_name(tensor.dtype), bits.numpy())


def _layers_in(module: nn.Module, name: str = "") -> Iterator[tuple[str, Any]]:
    """Not those inside a traced cell, which are only its parts."""
    if isinstance(module, _KINDS):
        yield name, module
        return
    for child_name, child in module._modules.items():
        if child is not None:
            yield from _layers_in(child, f"{name}.{child_name}" if name else child_name)


def _describe_stack(layer: Any) -> _Described:
    source = getattr(layer, "_source", "")
    cell = Function(source, entry=layer._entry or None) if source else layer.mode.lower()
    options = {
        "num_layers": layer.num_layers,
        "bias": bool(layer.bias),
        "bidirectional": layer.bidirectional,
        "proj_size": layer.proj_size,
        "dropout": layer.dropout,
        "recurrent_dropout": getattr(layer, "recurrent_dropout", 0.0),
    }
    parameters = {name: getattr(layer, name) for name in layer._flat_weights_names}
    return (cell, "float32", layer.input_size, layer.hidden_size), options, parameters


def _describe(name: str, layer: Any) -> _Described:
    if isinstance(layer, Recurrent):
        printed = print_cell(name, layer)
        arguments = dtype_name(printed.dtype), printed.input_size, printed.hidden_size
        return (Function(printed.text), *arguments), {"reverse": layer.reverse}, printed.parameters
    kind = next(kind for kind in _KINDS if isinstance(layer, kind))
    if type(layer).forward is not kind.forward and kind is not _Layer:
        raise NotImplementedError(
            f"{name or 'the layer'} is a {type(layer).__name__} with a forward of its own, "
            "expected torch.nn's equations: wrap its cell in anyrnn.torch.Recurrent"
        )
    for hook in layer._forward_pre_hooks.values():
        if type(hook).__module__.startswith("torch.nn.utils."):  # pruning and the like
            hook(layer, ())  # its parameter is as the last call left it
    if kind not in _CELLS:
        return _describe_stack(layer)
    cell = _CELLS[kind] + getattr(layer, "nonlinearity", "")
    names = ["weight_ih", "weight_hh", *["bias_ih", "bias_hh"] * bool(layer.bias)]
    parameters = {each: getattr(layer, each) for each in names}
    return (
        (cell, "float32", layer.input_size, layer.hidden_size),
        {"bias": bool(layer.bias)},
        parameters,
    )


def _add_layer(model: Model, name: str, layer: Any, state: Mapping[str, Any]) -> None:
    """A parameter that is computed, as by weight normalization, is added beside the state_dict."""
    arguments, options, parameters = _describe(name, layer)
    prefix = f"{name}." if name else ""
    for own_name, tensor in parameters.items():
        if prefix + own_name not in state:
            model.add_tensor(prefix + own_name, _stored(prefix + own_name, tensor))
    if isinstance(layer, Recurrent) and parameters:
        model.add_texts({text_name(name, "tensors"): "\n".join(parameters)})
    described = layer_options(*arguments, **options)
    model.add_layer(name, described, None, getattr(layer, "batch_first", False))


def save(
    module: nn.Module, path: str | os.PathLike[str], *, metadata: Mapping[str, str] | None = None
) -> None:
    """Saves the state_dict, and describes every recurrent layer in it, ours or torch.nn's.

    A Recurrent must have been called once. A failure leaves any old file whole.
    """
    if not isinstance(module, nn.Module):
        raise TypeError(f"module is a {type(module).__name__}, expected an nn.Module")
    model, state = Model(), module.state_dict()
    for name, tensor in state.items():
        model.add_tensor(name, _stored(name, tensor))
    for name, layer in _layers_in(module):
        _add_layer(model, name, layer, state)
    model.add_metadata(metadata or {})
    model.save(path)


def _construct(found: Found, **placement: Any) -> _Layer:
    options = found.options | {"bias": found.options.get("bias", True) is not False}
    offered = {"num_layers", "bias", "bidirectional", "proj_size", "dropout", "recurrent_dropout"}
    if others := sorted(options.keys() - offered):
        raise NotImplementedError(
            f"the layer has {' and '.join(others)}, which anyrnn.torch lacks: use anyrnn.load"
        )
    options |= {"batch_first": found.batch_first, **placement}
    sizes = found.input_size, found.hidden_size
    if not isinstance(found.cell, str):
        del options["bias"]
        return TileLayer(found.cell, *sizes, **options)
    if found.cell.startswith("rnn_"):
        return RNN(*sizes, nonlinearity=found.cell.removeprefix("rnn_"), **options)
    return {"lstm": LSTM, "gru": GRU}[found.cell](*sizes, **options)


def load(
    source: Source,
    layer: str | None = None,
    *,
    cell: str | None = None,
    dtype: torch.dtype | None = None,
    device: torch.device | str | None = None,
) -> nn.Module:
    """A layer from a model file's path or bytes, in eval mode. The arguments are anyrnn.load's."""
    found = find_layer(source, layer, cell, None if dtype is None else dtype_name(dtype))
    dtype = getattr(torch, found.dtype)
    with torch.random.fork_rng(devices=[]):
        made = _construct(found, dtype=dtype, device="cpu")
    with torch.no_grad():
        for name, parameter in made.named_parameters():
            if name in found.parameters:
                parameter.copy_(torch.from_numpy(found.parameters[name]).view(dtype))
            else:  # the second bias of a layer that has one
                parameter.zero_()
    return made.to(device or torch.get_default_device()).eval()
