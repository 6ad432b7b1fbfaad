"""Loads the C library, and declares what its headers declare."""

import ctypes
import os
import sys
from ctypes import (
    POINTER,
    c_bool,
    c_char,
    c_char_p,
    c_double,
    c_int,
    c_int32,
    c_int64,
    c_size_t,
    c_uint64,
    c_void_p,
    py_object,
)
from pathlib import Path
from typing import Any, ClassVar

_FLOATS = "float32 float64 float16 bfloat16"
_INTEGERS = "int32 int64 bool int8 int16 uint8 uint16 uint32 uint64"
TYPES = {name: number for number, name in enumerate(f"{_FLOATS} {_INTEGERS}".split())}
TIME_MAJOR, BATCH_MAJOR, PACKED = range(3)


class Error(ctypes.Structure):
    _fields_ = (("status", c_int), ("message", c_char * 1020))


class Growable(ctypes.Structure):
    """A struct that starts with its own size."""

    def __init__(self, **fields: Any) -> None:
        super().__init__(ctypes.sizeof(self), **fields)


def _fields(*groups: tuple[Any, str]) -> list[tuple[str, Any]]:
    named = [(name, kind) for kind, names in groups for name in names.split()]
    return [("size", c_size_t), *named]


class DeviceOptions(Growable):
    _fields_ = _fields(
        (c_char_p, "name isa"),
        (c_int32, "threads log"),
        (c_void_p, "openmp_parallel openmp_thread_count openmp_thread_number"),
        (c_char_p, "schedules cache"),
        (c_int64, "tf32 openmp_spins"),
    )


class DeviceInfo(Growable):
    _fields_ = _fields((c_char_p, "name description isa isas"), (c_int64, "threads log is_gpu"))


class Launch(Growable):
    _fields_ = _fields(
        (c_void_p, "stream workspace"),
        (c_int64, "workspace_bytes"),
        (c_void_p, "allocate"),
        (py_object, "context"),
    )


class Activation(ctypes.Structure):
    _fields_ = (("kind", c_int), ("alpha", c_double), ("beta", c_double))


class LayerOptions(Growable):
    _fields_ = _fields(
        (c_int, "cell type"),
        (c_int64, "input_size hidden_size"),
        (c_int32, "layers"),
        (c_int, "direction biases"),
        (c_bool, "skip_input reset_before peepholes coupled_gates"),
        (c_int64, "projection_size"),
        (c_double, "dropout gate_clip cell_min cell_max"),
        (POINTER(Activation), "activations"),
        (c_int64, "activation_count"),
        (c_double, "recurrent_dropout"),
        (c_void_p, "function"),
    )


class LayerInfo(Growable):
    _fields_ = _fields((c_int64, "output_width hidden_width cell_width"))


class Parameter(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("rank", c_int32), ("sizes", c_int64 * 8), ("offset", c_int64))


class Call(Growable):
    _fields_ = _fields(
        (c_int64, "steps batch"),
        (c_void_p, "input output parameters parameter_list"),
        (c_void_p, "initial_hidden initial_cell final_hidden final_cell lengths mask reset"),
        (c_int, "layout"),
        (c_bool, "training"),
        (c_uint64, "seed"),
        (c_void_p, "tape launch seed_at"),
    )


class Gradients(Growable):
    _fields_ = _fields(
        (c_void_p, "output final_hidden final_cell"),
        (c_void_p, "input initial_hidden initial_cell parameters parameter_list"),
        (c_int64, "accumulate"),
    )


class LayerValues(Growable):
    _fields_ = _fields((c_void_p, "scan input parameters initial seed final cell_output"))


class ScanOptions(Growable):
    _fields_ = _fields(
        (c_int64, "steps batch"),
        (c_int, "layout"),
        (c_int64, "tokens"),
        (c_void_p, "lengths mask reset"),
    )


class ProgramOptions(Growable):
    _fields_ = _fields(
        (c_char_p, "name"),
        (c_void_p, "outputs"),
        (c_int64, "output_count"),
        (c_void_p, "deferred"),
        (c_int64, "deferred_count"),
        (c_void_p, "updates"),
        (c_int64, "update_count"),
        (c_void_p, "frozen"),
    )


class Run(Growable):
    _fields_ = _fields((c_void_p, "dimensions inputs variables outputs accumulate tape launch"))


class Source(Growable):
    _fields_ = _fields((c_char_p, "text"), (c_int64, "length"), (c_char_p, "file entry"))


class GradientOptions(Growable):
    _fields_ = _fields((c_char_p, "inputs output"), (c_int64, "keep_results"))


class Array(Growable):
    _fields_ = _fields((c_int32, "type rank"), (POINTER(c_int64), "sizes"), (c_void_p, "data"))


class LayerChoice(Growable):
    _fields_ = _fields((c_char_p, "name cell"), (c_int32, "type keep_type"))


class NetworkOptions(Growable):
    _fields_ = _fields((c_char_p, "isa"), (c_int64, "weights"))


class NetworkInfo(Growable):
    _fields_ = _fields(
        (c_char_p, "isa"),
        (c_int64, "layers input_width output_width hidden_width cell_width"),
        (c_int64, "weight_bytes stream_bytes"),
    )


# The result, then the arguments: pointer, int, long (int64), unsigned (uint64), z (size_t), double,
# bool, string, or void.
_LETTERS: dict[str, Any] = {
    "p": c_void_p,
    "i": c_int32,
    "l": c_int64,
    "u": c_uint64,
    "z": c_size_t,
    "d": c_double,
    "b": c_bool,
    "s": c_char_p,
    "v": None,
}
_SIGNATURES = """
    version:s  device_open:ippp  device_close:vp  tape_create:ipp  tape_destroy:vp
    device_name:si  device_describe:ippp
    layer_create:ipppp  layer_destroy:vp  layer_parameter:ppl  layer_parameter_elements:lp
    layer_initialize:ippup  layer_freeze:ippp  layer_forward:ippp  layer_backward:ipppp
    layer_apply:ippppp  layer_describe:ippp  cell_source:ispp
    model_create:ipp  model_destroy:vp  model_save:ipsp  model_layer_name:spl  model_layer:ippppp
    model_text:sps  model_add_layer:ipsppzp  model_add_tensor:ipspp  model_add_text:ipssp
    weights_convert:ipipzipzp
    network_create:ippppp  network_destroy:vp  network_describe:ippp  stream_create:ippp
    stream_destroy:vp  stream_run:iplppp  stream_get_state:ipppp  stream_set_state:ipppp
    stream_reset:vp
    graph_create:iipp  graph_destroy:vp  graph_status:ipp  dimension:lps  rank:ip  size:lpi
    input:ppsiip  optional_input:ppsiip  variable:ppsip  number:ppd  full:ppdip  random:pppp
    unary:ppip  binary:ppipp  select:ppppp  matmul:pppp  linear:pppp  reduce:ppipi  slice:pppill
    concat:pppii  reshape:pppip  broadcast:pppp  differentiate:vpppippi
    scan_create:ppp  scan_read:pppp  scan_state:ppppb  scan_carry:pppp  scan_write:ppp
    program_compile:ippppp  program_destroy:vp  program_run:ippp  program_resume:ippp
    function_parse:ippp  function_destroy:vp  function_input:spl  function_output:spl
    function_differentiate:ipppp  invoker_create:ipppp  invoker_destroy:vp
    invoker_bind_array:ipspp  invoker_bind_number:ipsidp  invoker_describe:ipspp  invoker_run:ipp
"""


def plugin_path(host: str) -> str:
    suffix = "dll" if sys.platform == "win32" else "so"
    return str(Path(__file__).with_name(f"libanyrnn_{host}.{suffix}"))


def _load() -> ctypes.CDLL:
    file = {"win32": "libanyrnn.dll", "darwin": "libanyrnn.dylib"}.get(sys.platform, "libanyrnn.so")
    loaded = ctypes.CDLL(str(Path(__file__).with_name(file)))
    for signature in _SIGNATURES.split():
        name, letters = signature.split(":")
        function = getattr(loaded, f"anyrnn_{name}")
        function.restype, *function.argtypes = (_LETTERS[letter] for letter in letters)
    return loaded


c = _load()


def check(function: Any, *arguments: Any) -> None:
    """Calls a C function whose last argument is the error, and raises what it reports."""
    error = Error()
    if function(*arguments, ctypes.byref(error)):
        kind = {1: ValueError, 2: NotImplementedError, 3: MemoryError, 5: OSError}
        raise kind.get(error.status, RuntimeError)(error.message.decode(errors="replace"))


def pointers(addresses: Any) -> Any:
    return (c_void_p * len(addresses))(*addresses)


class Handle:
    """Owns a C object, and can be passed wherever that is expected."""

    _as_parameter_: int | None = None

    def __init__(self, create: Any, destroy: Any, *arguments: Any) -> None:
        self._destroy = destroy
        made = c_void_p()
        check(create, *arguments, ctypes.byref(made))
        self._as_parameter_ = made.value

    def __del__(self) -> None:
        self._destroy(self._as_parameter_)

    def __reduce__(self) -> Any:
        raise TypeError("a handle to a C object can't be copied or pickled")


def device_options(
    *,
    device: str | None,
    threads: int | None,
    isa: str | None,
    cache: str | None,
    tf32: bool,
    schedules: str | None = None,
) -> dict[str, Any]:
    """From the constructors' spelling to open_device's."""
    return {
        "name": device and device.encode(),
        "threads": threads or 0,
        "isa": isa and isa.encode(),
        "schedules": schedules and schedules.encode(),
        "cache": cache and os.fsencode(cache),
        "tf32": tf32,
    }


def open_device(**options: Any) -> Handle:
    given = DeviceOptions(**options)
    return Handle(c.anyrnn_device_open, c.anyrnn_device_close, ctypes.byref(given))


class Tape:
    """Borrows a tape for as long as it lives. Reusing their memory spares the page faults.

    The spares are bare addresses: a Handle would be destroyed along with a collected cycle.
    """

    _spares: ClassVar[list[int]] = []
    _MOST_SPARES = 16
    _destroy = c.anyrnn_tape_destroy
    address = 0

    def __init__(self) -> None:
        try:
            self.address = self._spares.pop()
        except IndexError:
            made = c_void_p()
            check(c.anyrnn_tape_create, ctypes.byref(made))
            self.address = made.value or 0

    def __del__(self) -> None:
        if self.address and len(self._spares) < self._MOST_SPARES:
            self._spares.append(self.address)
        else:
            self._destroy(self.address)

    __reduce__ = Handle.__reduce__
