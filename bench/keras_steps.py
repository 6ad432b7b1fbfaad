"""Times whole training steps of a Keras text classifier, stock and on anyrnn, in turns."""

import argparse
import contextlib
import importlib
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import anyrnn.tensorflow

WORDS, STEPS, BATCH = 10000, 200, 32
STEPS_A_TURN = 5


def attention(layers: Any, x: Any, **options: Any) -> Any:
    """The model of examples/sentiment_keras.py."""
    x = layers.Bidirectional(layers.LSTM(64, return_sequences=True, **options))(x)
    return layers.Attention()([x, x])


MODELS: dict[str, Callable[[Any, Any], Any]] = {
    "attention": attention,
    "dropout": lambda layers, x: attention(layers, x, recurrent_dropout=0.2),
    "lstm": lambda layers, x: layers.Bidirectional(layers.LSTM(64))(x),
    "gru": lambda layers, x: layers.GRU(64)(x),
}


def make_turn(keras: Any, name: str, scope: Any) -> Callable[[], float]:
    """A function that trains for a few steps, and gives their median in milliseconds."""
    with scope():
        words = keras.Input([STEPS], dtype="int32")
        features = MODELS[name](keras.layers, keras.layers.Embedding(WORDS, 100)(words))
        model = keras.Model(words, keras.layers.Dense(1, "sigmoid")(features))
        model.compile("adam", "binary_crossentropy")
    random = np.random.default_rng(0)
    x = random.integers(0, WORDS, [BATCH * (STEPS_A_TURN + 1), STEPS], np.int32)
    y = random.integers(0, 2, [len(x), *model.output_shape[1:]]).astype(np.float32)

    def turn() -> float:
        ends: list[float] = []
        timer = keras.callbacks.LambdaCallback(
            on_train_batch_end=lambda batch, logs: ends.append(time.perf_counter())
        )
        with scope():
            model.fit(x, y, BATCH, callbacks=[timer], verbose=0)
        return statistics.median(np.diff(ends)) * 1e3

    return turn


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keras2", action="store_true", help="use tf_keras")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    options = parser.parse_args()
    keras = importlib.import_module("tf_keras" if options.keras2 else "keras")
    for name in options.models:
        scopes = anyrnn.tensorflow.stock, contextlib.nullcontext
        turns = [make_turn(keras, name, scope) for scope in scopes]
        rounds = np.array([[turn() for turn in turns] for _ in range(options.rounds)])
        stock, ours = np.median(rounds, axis=0)
        low, middle, high = np.percentile(rounds[:, 0] / rounds[:, 1], [25, 50, 75])
        print(
            f"{name}: stock {stock:.1f} ms, anyrnn {ours:.1f} ms, "
            f"{middle:.2f}x (quartiles {low:.2f} and {high:.2f})",
            flush=True,
        )


if __name__ == "__main__":
    main()
