"""Writes the Keras files of this folder, with what Keras computes from them.

Run it in the folder, once with TensorFlow 2.10 (Keras 2) and once with Keras 3.
"""

import keras
import numpy as np
import tensorflow as tf
from keras import layers

IS_NEW = keras.__version__.startswith("3")
STEM = "keras3" if IS_NEW else "keras2"
random = np.random.default_rng(0)
x = random.normal(size=(2, 4, 3)).astype("f4")
ALL = {"return_sequences": True}


def shaken(model):
    model.set_weights([random.normal(size=w.shape) * 0.7 for w in model.get_weights()])
    return model


def side_by_side(members):
    given = keras.Input(x.shape[1:])
    return keras.Model(given, [each(given) for each in members])


members = [
    layers.LSTM(2, recurrent_activation="hard_sigmoid", name="hard", **ALL),
    layers.GRU(2, reset_after=False, go_backwards=True, name="before", **ALL),
    layers.Bidirectional(layers.GRU(2, **ALL), name="both"),
    keras.Sequential(
        [
            layers.SimpleRNN(2, "relu", name="first", trainable=False, **ALL),
            layers.SimpleRNN(2, "relu", name="second", **ALL),
        ],
        name="stack",
    ),
]
model = shaken(side_by_side([*members, layers.Dense(1, name="head")]))
results = {each.name: np.asarray(each(x)) for each in members}
model.save(f"{STEM}.keras" if IS_NEW else f"{STEM}.h5")

if not IS_NEW:  # these run only on a GPU, but Keras can load their weights into the usual layers
    old = tf.compat.v1.keras.layers
    shaken(
        side_by_side([old.CuDNNLSTM(2, name="lstm", **ALL), old.CuDNNGRU(2, name="gru", **ALL)])
    ).save("keras2_cudnn.h5")
    usual = side_by_side([layers.LSTM(2, name="lstm", **ALL), layers.GRU(2, name="gru", **ALL)])
    usual.load_weights("keras2_cudnn.h5", by_name=True)
    results["lstm"], results["gru"] = map(np.asarray, usual(x))
np.savez(f"{STEM}.npz", x=x, **results)
