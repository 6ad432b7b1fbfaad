"""ONNX Runtime sessions whose RNN, GRU and LSTM nodes run on anyrnn."""

import os
from collections.abc import Sequence
from typing import Any

import onnxruntime

from ._library import plugin_path

__all__ = ["LIBRARY", "PROVIDER", "InferenceSession"]

PROVIDER = "AnyrnnExecutionProvider"
LIBRARY = plugin_path("onnxruntime")
_STOCK = "CPUExecutionProvider"

if tuple(map(int, onnxruntime.__version__.split(".")[:2])) < (1, 25):
    raise ImportError(f"onnxruntime is {onnxruntime.__version__}, but anyrnn needs 1.25 or later")
if PROVIDER not in onnxruntime.get_available_providers():
    onnxruntime.register_execution_provider_library(PROVIDER, LIBRARY)


class InferenceSession(onnxruntime.InferenceSession):
    """onnxruntime.InferenceSession, with anyrnn's provider ahead of the others.

    The model may also be an onnx.ModelProto. `device` is "cpu", "cuda[:N]" or "opencl[:N]", and
    defaults to $ANYRNN_DEVICE.
    """

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str] | Any,
        sess_options: onnxruntime.SessionOptions | None = None,
        providers: Sequence[str | tuple[str, dict[str, Any]]] | None = None,
        provider_options: Sequence[dict[str, Any]] | None = None,
        *,
        device: str | None = None,
        **keywords: Any,
    ) -> None:
        if hasattr(path_or_bytes, "SerializeToString"):
            path_or_bytes = path_or_bytes.SerializeToString()
        others = _by_name(providers or [], provider_options)
        ours: dict[str, Any] = {"device": device} if device is not None else {}
        if sess_options and sess_options.intra_op_num_threads > 0:
            ours["threads"] = sess_options.intra_op_num_threads
        ours |= others.pop(PROVIDER, {})
        others.setdefault(_STOCK, {})  # unless it is named, the runtime warns of each use of it
        # After an error, the runtime would otherwise go on without anyrnn.
        keywords.setdefault("enable_fallback", False)
        chosen = [(PROVIDER, ours), *others.items()]
        super().__init__(path_or_bytes, sess_options, chosen, **keywords)


def _by_name(
    providers: Sequence[Any], options: Sequence[dict[str, Any]] | None
) -> dict[str, dict[str, Any]]:
    if isinstance(providers, str):
        raise ValueError(f"providers is {providers!r}, expected a list of names")
    if options is None:
        return dict((each, {}) if isinstance(each, str) else each for each in providers)
    if len(options) != len(providers):
        raise ValueError(
            f"provider_options has {len(options)} entries, expected {len(providers)} as providers"
        )
    return dict(zip(providers, options, strict=True))
