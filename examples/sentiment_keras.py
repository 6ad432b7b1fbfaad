"""Trains one Keras text classifier twice, stock and on anyrnn, and times whole training steps.

Each line of a file is a sentence, a tab, and 0 or 1. A folder stands for its .txt files.
"""

import argparse
import contextlib
import importlib
import statistics
import time
from pathlib import Path
from typing import Any

import numpy as np

import anyrnn.tensorflow  # the one line that a program of your own needs
from sentiment_text import read

WORDS, STEPS, BATCH = 10000, 200, 32


def keras3_model(keras: Any) -> Any:
    layers = keras.layers
    words = keras.Input([STEPS], dtype="int32")
    x = layers.Embedding(WORDS, 100)(words)
    x = layers.Bidirectional(layers.LSTM(64, return_sequences=True))(x)
    x = layers.Attention()([x, x])
    return keras.Model(words, layers.Dense(1, activation="sigmoid")(x))


def keras2_model(keras: Any) -> Any:
    """As people post it with the error."""
    layers = keras.layers
    model = keras.Sequential()
    model.add(layers.Embedding(WORDS, 100, input_length=STEPS))
    model.add(layers.Bidirectional(layers.LSTM(64, return_sequences=True)))
    attention = layers.Attention()([model.layers[-1].output, model.layers[-1].output])
    return keras.Model(model.input, layers.Dense(1, activation="sigmoid")(attention))


class Trainer:
    def __init__(self, keras: Any, build: Any, scope: Any) -> None:
        self.scope = scope
        self.seconds: list[float] = []
        self.timer = keras.callbacks.LambdaCallback(
            on_train_batch_begin=self.start_step, on_train_batch_end=self.end_step
        )
        keras.utils.set_random_seed(0)
        with scope():
            self.model = build(keras)
            self.model.compile("adam", "binary_crossentropy")

    def start_step(self, batch: int, logs: Any = None) -> None:
        self.start = time.perf_counter()

    def end_step(self, batch: int, logs: Any = None) -> None:
        self.seconds.append(time.perf_counter() - self.start)

    def train(self, words: Any, labels: Any) -> float:
        """One epoch, and its mean loss."""
        with self.scope():
            done = self.model.fit(
                words, labels, BATCH, shuffle=False, callbacks=[self.timer], verbose=0
            )
        return done.history["loss"][0]

    def accuracy(self, words: Any, labels: Any) -> float:
        with self.scope():
            verdicts = self.model.predict(words, verbose=0).mean(axis=(1, 2)) > 0.5
        return np.mean(verdicts == labels)


def load(paths: list[Path]) -> tuple[Any, Any]:
    """Shuffled. The model has no mask, so a sentence is repeated where padding would drown it."""
    files = [f for path in paths for f in (sorted(path.glob("*.txt")) if path.is_dir() else [path])]
    examples, _ = read([str(file) for file in files])
    if len(examples) < 10:
        raise SystemExit(f"{len(examples)} sentences, expected files with at least 10")
    rows = [np.resize(sentence, STEPS) for sentence, _ in examples]
    words = np.minimum(rows, WORDS - 1).astype(np.int32)
    order = np.random.default_rng(0).permutation(len(examples))
    return words[order], np.array([label for _, label in examples], np.float32)[order]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH")
    parser.add_argument("--keras2", action="store_true", help="use tf_keras, and its model")
    parser.add_argument("--epochs", type=int, default=3)
    options = parser.parse_args()
    words, labels = load(options.paths)
    split = len(words) // 5
    targets = np.repeat(labels[:, None, None], STEPS, axis=1)  # the model judges at each step
    keras = importlib.import_module("tf_keras" if options.keras2 else "keras")
    build = keras2_model if options.keras2 else keras3_model

    trainers = {
        "stock": Trainer(keras, build, anyrnn.tensorflow.stock),
        "anyrnn": Trainer(keras, build, contextlib.nullcontext),
    }
    for epoch in range(1, max(options.epochs, 1) + 1):
        for name, trainer in trainers.items():
            loss = trainer.train(words[split:], targets[split:])
            print(f"epoch {epoch}, {name:6}: loss {loss:.6f}", flush=True)
    steps = {name: statistics.median(each.seconds) * 1e3 for name, each in trainers.items()}
    for name, trainer in trainers.items():
        accuracy = trainer.accuracy(words[:split], labels[:split])
        print(f"{name:6}: {steps[name]:.1f} ms a step, held-out accuracy {accuracy:.1%}")
    print(f"anyrnn is {steps['stock'] / steps['anyrnn']:.2f}x stock")


if __name__ == "__main__":
    main()
