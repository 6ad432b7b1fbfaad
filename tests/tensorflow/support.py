import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf

HERE = Path(__file__).parent
# Relative L2 errors allowed in outputs and in gradients, as docs/layers.md states them.
BOUNDS = {
    "float64": (1e-12, 1e-11),
    "float32": (1e-5, 1e-4),
    "float16": (2e-3, 5e-3),
    "bfloat16": (2e-2, 5e-2),
}


def draw(shape, dtype="float32", seed=0):
    return tf.cast(np.random.default_rng([seed, *shape]).uniform(-0.6, 0.6, shape), dtype)


def as_array(tensor):
    if isinstance(tensor, tf.RaggedTensor):
        tensor = tensor.to_tensor()
    return tf.cast(tf.convert_to_tensor(tensor), tf.float64).numpy()


def assert_close(found, expected, bound):
    pairs = zip(tf.nest.flatten(found), tf.nest.flatten(expected), strict=True)
    for number, (ours, theirs) in enumerate(pairs):
        ours, theirs = as_array(ours), as_array(theirs)
        assert ours.shape == theirs.shape, f"tensor {number}"
        assert np.linalg.norm(ours - theirs) <= bound * np.linalg.norm(theirs), f"tensor {number}"


def weighted_sum(results):
    """A loss to which every element matters differently. The weights are exact in any type."""
    total = 0
    for number, each in enumerate(tf.nest.flatten(results)):
        values = each.flat_values if isinstance(each, tf.RaggedTensor) else each
        weights = tf.cast((tf.range(tf.size(values)) * 7 + number) % 11 - 4, tf.float64) / 8
        total += tf.reduce_sum(tf.cast(tf.reshape(values, [-1]), tf.float64) * weights)
    return total


def with_gradients(compute, sources):
    """compute()'s results, and the gradients of their weighted sum."""
    with tf.GradientTape() as tape:
        tape.watch(sources)
        results = compute()
        loss = weighted_sum(results)
    return results, tape.gradient(loss, sources, unconnected_gradients="zero")


def run_python(*arguments, **environment):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr[-6000:]
    return done
