"""The enumerations, with DirectML's values."""

from enum import Enum, IntEnum, IntFlag
from typing import TypeVar


class TensorDataType(IntEnum):
    UNKNOWN = 0
    FLOAT32 = 1
    FLOAT16 = 2
    UINT32 = 3
    UINT16 = 4
    UINT8 = 5
    INT32 = 6
    INT16 = 7
    INT8 = 8
    FLOAT64 = 9
    UINT64 = 10
    INT64 = 11


class TensorFlags(IntEnum):
    NONE = 0
    OWNED_BY_DML = 1


class TensorPolicy(Enum):
    default = 0
    interleaved_channel = 1  # the second axis is innermost in memory


class RecurrentNetworkDirection(IntEnum):
    FORWARD = 0
    BACKWARD = 1
    BIDIRECTIONAL = 2


class OutputOptions(IntEnum):
    Both = 0
    Sequence = 1
    Single = 2


class ExecutionFlags(IntFlag):
    """These permit things that anyrnn never does, or forbid things that it hasn't got."""

    NONE = 0
    ALLOW_HALF_PRECISION_COMPUTATION = 1
    DISABLE_META_COMMANDS = 2
    DESCRIPTORS_VOLATILE = 4


class OperatorType(IntEnum):
    """Only the activations, since FusedActivation is all that takes one of these."""

    INVALID = 0
    ACTIVATION_ELU = 35
    ACTIVATION_HARDMAX = 36
    ACTIVATION_HARD_SIGMOID = 37
    ACTIVATION_IDENTITY = 38
    ACTIVATION_LEAKY_RELU = 39
    ACTIVATION_LINEAR = 40
    ACTIVATION_LOG_SOFTMAX = 41
    ACTIVATION_PARAMETERIZED_RELU = 42
    ACTIVATION_PARAMETRIC_SOFTPLUS = 43
    ACTIVATION_RELU = 44
    ACTIVATION_SCALED_ELU = 45
    ACTIVATION_SCALED_TANH = 46
    ACTIVATION_SIGMOID = 47
    ACTIVATION_SOFTMAX = 48
    ACTIVATION_SOFTPLUS = 49
    ACTIVATION_SOFTSIGN = 50
    ACTIVATION_TANH = 51
    ACTIVATION_THRESHOLDED_RELU = 52
    ACTIVATION_SHRINK = 90


# PyDirectML also puts their members in the module. The first with a name has it.
EXPORTED = (ExecutionFlags, TensorFlags, TensorDataType, RecurrentNetworkDirection, OperatorType)

Member = TypeVar("Member", bound=Enum)


def member_of(enum: type[Member], name: str, given: object) -> Member:
    """Takes a bare number too, but no member of another enumeration."""
    if isinstance(given, enum):
        return given
    for member in enum.__members__.values():
        if type(given) is int and given == member.value:
            return member
    raise TypeError(f"{name} is {given!r}, expected a dml.{enum.__name__}")
