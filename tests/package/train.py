"""Trains a layer to give its input of the step before, with the installed package."""

import numpy as np

import anyrnn

layer = anyrnn.GRU(4, 4, seed=1)
x = np.random.default_rng(0).uniform(-0.5, 0.5, (12, 16, 4)).astype(np.float32)
wanted = np.concatenate([np.zeros_like(x[:1]), x[:-1]])
losses = []
for _ in range(300):
    y, _, record = layer.forward(x, training=True)
    losses.append(np.mean((y - wanted) ** 2))
    for name, gradient in layer.backward(record, y - wanted).parameters.items():
        layer.parameters[name] -= 0.01 * gradient
assert losses[-1] < 0.5 * losses[0], (losses[0], losses[-1])
print(f"{anyrnn.__file__} trains: the loss fell from {losses[0]:.3f} to {losses[-1]:.3f}")
