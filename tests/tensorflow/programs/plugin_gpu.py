"""What people with a plug-in GPU meet, before the import and after it."""

import sys

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework import load_library

load_library.load_pluggable_device_library(sys.argv[1])
assert tf.config.list_physical_devices("GPU")
keras, folder = tf.keras, sys.argv[2]
layers = keras.layers
WORDS = np.random.default_rng(0).integers(0, 50, [8, 6])
X = np.random.default_rng(1).normal(size=[3, 5, 4]).astype(np.float32)


def on_the_host(create, **arguments):
    with tf.device("CPU"):
        return create(**arguments)


# DirectML has kernels for variables, which this device lacks.
variables_on_the_host = tf.variable_creator_scope(on_the_host)
variables_on_the_host.__enter__()


def train():
    keras.utils.set_random_seed(0)
    words = keras.Input([6])
    x = layers.Bidirectional(layers.LSTM(4, return_sequences=True))(layers.Embedding(50, 5)(words))
    model = keras.Model(words, layers.Dense(1, "sigmoid")(layers.Attention()([x, x])))
    model.compile("adam", "binary_crossentropy")
    return model.fit(WORDS, WORDS[..., None] % 2, epochs=2, verbose=0).history["loss"]


with pytest.raises(tf.errors.OpError, match="No OpKernel was registered to support Op 'CudnnRNN"):
    train()

# The loop's numbers: the general layer never takes CudnnRNN.
gru, loop = layers.GRU(6), layers.RNN(layers.GRUCell(6))
gru.build(X.shape)
loop.build(X.shape)
loop.set_weights(gru.get_weights())
expected = loop(X)
if keras.__version__.startswith("2"):
    saved = tf.Module()
    saved.weights = gru.weights
    saved.call = tf.function(lambda x: gru(x), [tf.TensorSpec(X.shape)])
    tf.saved_model.save(saved, folder)

import anyrnn.tensorflow  # noqa: E402

losses = train()
print("trained", file=sys.stderr, flush=True)
assert np.allclose(gru(X), expected, atol=1e-6)
print("routed", file=sys.stderr, flush=True)

# Each of these would reach CudnnRNN with Keras's gate order.
with anyrnn.tensorflow.stock():
    assert np.allclose(gru(X), expected, atol=1e-6)
    assert np.allclose(tf.function(lambda x: gru(x))(X), expected, atol=1e-6)
    assert losses == pytest.approx(train(), rel=1e-5)
if keras.__version__.startswith("2"):
    loaded = tf.saved_model.load(folder)
    assert np.allclose(loaded.call(X), expected, atol=1e-6)
print("stock", file=sys.stderr, flush=True)
