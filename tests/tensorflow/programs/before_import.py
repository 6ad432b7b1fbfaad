"""A process that starts without anyrnn, and whose Keras is newer than any that anyrnn knows."""

import sys
import warnings
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

folder = Path(sys.argv[1])
x, expected = np.load(folder / "x.npy"), np.load(folder / "y.npy")


def op():
    zeros = tf.zeros([1, 1, 1])
    return tf.raw_ops.CudnnRNN(input=zeros, input_h=zeros, input_c=zeros + 1, params=[0.0] * 16)


def serve(name):
    loaded = tf.saved_model.load(str(folder / name))
    return tf.nest.flatten(loaded.signatures["serving_default"](tf.constant(x)))[0]


with pytest.raises(tf.errors.OpError, match="No OpKernel was registered to support Op 'CudnnRNN'"):
    tf.function(op)()
with pytest.raises(tf.errors.NotFoundError, match="Could not find device"):
    op()
model = keras.models.load_model(folder / "model.keras")
assert np.allclose(model(x), expected, atol=1e-6)
assert np.allclose(serve("stock"), expected, atol=1e-6)
with pytest.raises(Exception, match="Op type not registered 'AnyrnnLayer'"):
    serve("routed")
assert "libanyrnn" not in Path("/proc/self/maps").read_text()

keras.__version__ = "3.99.0" if keras.__version__.startswith("3") else "2.99.0"
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    import anyrnn.tensorflow  # noqa: F401

    assert np.allclose(model(x), expected, atol=1e-6)
(warning,) = (str(each.message) for each in caught if "anyrnn" in str(each.message))
assert f"keras is {keras.__version__}" in warning
print("unknown", file=sys.stderr, flush=True)

for function in (op, tf.function(op)):
    assert function().output_c == 0.5
print("op", file=sys.stderr, flush=True)
assert np.allclose(serve("routed"), expected, atol=1e-6)
print("export", file=sys.stderr, flush=True)
