"""Routed Keras layers against the same layers running stock."""

import importlib
import itertools
import warnings

import numpy as np
import pytest
import tensorflow as tf

from anyrnn.tensorflow import _routing, stock
from support import BOUNDS, assert_close, draw, with_gradients

KINDS = ("LSTM", "GRU", "SimpleRNN")
# Whole, padded on the left, on the right, with gaps, and empty.
MASK = tf.constant([[1, 1, 1, 1], [0, 0, 1, 1], [1, 0, 0, 0], [0, 1, 0, 1], [0, 0, 0, 0]]) > 0
SHAPE = (5, 4, 3)


@pytest.fixture(autouse=True)
def only_expected_warnings():
    _routing.warn_once.cache_clear()
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "anyrnn")
        warnings.filterwarnings("ignore", ".*does not support masking")  # stock Keras 3.16 says so
        yield


def is_keras3(keras):
    return keras.__version__.startswith("3")


def variables_of(layer):
    return [x if isinstance(x, tf.Variable) else x.value for x in layer.trainable_weights]


def built(layer, x):
    with stock():
        layer(x)
    for seed, variable in enumerate(variables_of(layer)):
        variable.assign(draw(variable.shape, variable.dtype, seed))
    return layer


def compare(layer, calls, count=2, x=None, wrap=lambda f: f, bounds=BOUNDS["float32"], **named):
    """Outputs and gradients agree, and `count` calls were ours."""
    x = draw(SHAPE) if x is None else x
    values = x.flat_values if isinstance(x, tf.RaggedTensor) else x
    sources = [values, *named.get("initial_state", []), *variables_of(built(layer, x))]

    def compute():
        return with_gradients(lambda: layer(x, **named), sources)

    with stock():
        tf.random.set_seed(0)
        expected = compute()
    assert not calls()
    tf.random.set_seed(0)
    found = wrap(compute)()
    assert len(calls()) == count
    for ours, theirs, bound in zip(found, expected, bounds, strict=True):
        assert_close(ours, theirs, bound)


def states_for(kind, directions=1):
    return [draw((5, 6), seed=i) for i in range(directions * (2 if kind == "LSTM" else 1))]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("sequences", [False, True])
@pytest.mark.parametrize("backwards", [False, True])
def test_masks_states_and_directions(keras, kind, sequences, backwards, calls):
    for mask, zeros in ((None, False), (MASK, False), (MASK, True)):
        layer = getattr(keras.layers, kind)(
            6,
            return_sequences=sequences,
            return_state=True,
            go_backwards=backwards,
            zero_output_for_mask=zeros,
        )
        compare(layer, calls, mask=mask, initial_state=states_for(kind))


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        *((kind, {"use_bias": False}) for kind in KINDS),
        ("GRU", {"reset_after": False}),
        ("GRU", {"reset_after": False, "use_bias": False}),
        ("GRU", {"reset_after": False, "recurrent_activation": "hard_sigmoid"}),
        ("GRU", {"implementation": 1, "activation": tf.nn.relu}),
        ("LSTM", {"activation": "relu", "recurrent_activation": "hard_sigmoid"}),
        ("LSTM", {"activation": None, "recurrent_activation": "softsign"}),
        ("LSTM", {"dropout": 0.5, "recurrent_dropout": 0.5}),  # not in training
        *(("SimpleRNN", {"activation": a}) for a in ("elu", "softplus", tf.nn.leaky_relu)),
    ],
)
def test_options(keras, kind, options, calls):
    compare(getattr(keras.layers, kind)(6, return_sequences=True, **options), calls, mask=MASK)


@pytest.mark.parametrize("activation", ["relu", "elu", "softplus", "softsign", tf.nn.leaky_relu])
def test_slopes_at_zero(keras, activation):
    """Zeros as padding meet these in every new layer, whose bias is 0."""
    layer, x = keras.layers.SimpleRNN(6, activation=activation), tf.zeros(SHAPE)
    with stock():
        layer(x)
        expected = with_gradients(lambda: layer(x), variables_of(layer))
    assert_close(with_gradients(lambda: layer(x), variables_of(layer)), expected, 1e-5)


@pytest.mark.parametrize("cell", ["LSTMCell", "GRUCell", "SimpleRNNCell"])
def test_a_stock_cell_in_the_general_layer(keras, cell, calls):
    compare(keras.layers.RNN(getattr(keras.layers, cell)(6)), calls, mask=MASK)


@pytest.mark.parametrize(
    ("kind", "sequences", "merge"),
    [
        *itertools.product(KINDS, (False, True), ["concat"]),
        *(("LSTM", True, merge) for merge in ("sum", "mul", "ave", None)),
    ],
)
def test_bidirectional(keras, kind, sequences, merge, calls):
    inner = getattr(keras.layers, kind)(6, return_sequences=sequences, return_state=True)
    layer = keras.layers.Bidirectional(inner, merge_mode=merge)
    compare(layer, calls, 4, mask=MASK, initial_state=states_for(kind, 2))


@pytest.mark.parametrize("kind", KINDS)
def test_both_directions_in_one_call(keras, kind, calls):
    for sequences, mask in ((True, MASK), (False, MASK), (False, None)):
        inner = getattr(keras.layers, kind)(6, return_sequences=sequences, return_state=True)
        compare(keras.layers.Bidirectional(inner), calls, 2, mask=mask)


@pytest.mark.parametrize(
    ("forward", "backward"),
    [
        ({}, {"units": 2}),
        ({}, {"activation": "relu"}),
        ({}, {"reset_after": False}),
        ({}, {"use_bias": False}),
        ({}, {"activity_regularizer": "l2"}),
        ({"go_backwards": True}, {"go_backwards": False}),
    ],
)
def test_directions_that_differ(keras, forward, backward, calls):
    first = keras.layers.GRU(6, **forward)
    second = keras.layers.GRU(**{"units": 6, "go_backwards": True} | backward)
    compare(keras.layers.Bidirectional(first, backward_layer=second), calls, 4, mask=MASK)


@pytest.mark.parametrize("kind", KINDS)
def test_in_a_function_of_any_batch_and_length(keras, kind, calls):
    layer = getattr(keras.layers, kind)(6, return_sequences=True, go_backwards=True)
    compare(layer, calls, wrap=tf.function, mask=MASK)
    signature = [tf.TensorSpec([None, None, 3]), tf.TensorSpec([None, None], tf.bool)]
    traced = tf.function(lambda x, mask: layer(x, mask=mask)).get_concrete_function(*signature)
    assert traced.output_shapes.as_list() == [None, None, 6]
    x = draw((2, 3, 3))
    found = with_gradients(lambda: traced(x, MASK[:2, 1:]), x)
    assert len(calls()) == 3  # traced with no tape in sight, so the gradient runs forward again
    with stock():
        assert_close(found, with_gradients(lambda: layer(x, mask=MASK[:2, 1:]), x), 1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_stateful(keras, kind, calls):
    x = draw(SHAPE)
    layer = built(getattr(keras.layers, kind)(6, stateful=True), x)

    def twice(function):
        layer.reset_states()
        return [function(x), function(-x), *map(tf.identity, layer.states)]

    with stock():
        expected = twice(lambda y: layer(y, mask=MASK))
    assert_close(twice(lambda y: layer(y, mask=MASK)), expected, 1e-5)
    assert_close(twice(tf.function(lambda y: layer(y, mask=MASK))), expected, 1e-5)
    assert len(calls()) == 4


def test_float64(keras, calls):
    layer = keras.layers.LSTM(6, dtype="float64")
    compare(layer, calls, x=draw(SHAPE, "float64"), bounds=BOUNDS["float64"])


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_mixed_precision(keras, dtype, calls):
    """Against float32 on the same numbers, since stock rounds at every operation."""
    x = tf.cast(draw(SHAPE, dtype), tf.float32)
    exact = built(keras.layers.GRU(6), x)
    mixed = keras.layers.GRU(6, dtype=keras.mixed_precision.Policy(f"mixed_{dtype}"))
    mixed.build(SHAPE)
    for layer in (exact, mixed):
        layer.set_weights([tf.cast(tf.cast(w, dtype), tf.float32) for w in exact.get_weights()])
    found = with_gradients(lambda: mixed(x), variables_of(mixed))
    assert (found[0].dtype.name, len(calls())) == (dtype, 2)
    with stock():
        expected = with_gradients(lambda: exact(x), variables_of(exact))
    for ours, theirs, bound in zip(found, expected, BOUNDS[dtype], strict=True):
        assert_close(ours, theirs, bound)


@pytest.mark.parametrize(
    ("kind", "options"), [*((kind, {}) for kind in KINDS), ("LSTM", {"activation": "relu"})]
)
def test_input_dropout_is_stocks(keras, kind, options, calls):
    x, layers = draw(SHAPE), []
    for _ in range(2):
        keras.utils.set_random_seed(0)
        layers.append(built(getattr(keras.layers, kind)(6, dropout=0.5, **options), x))
    with stock():
        keras.utils.set_random_seed(1)
        expected = layers[0](x, training=True)
    keras.utils.set_random_seed(1)
    assert_close(layers[1](x, training=True), expected, 1e-5)
    assert len(calls()) == 1
    assert not np.allclose(layers[1](x), expected, atol=1e-3)


def test_recurrent_dropout_keeps_one_mask_for_all_steps(keras, calls):
    # The state is only copied, so it shows the scales.
    layer = keras.layers.SimpleRNN(50, None, False, recurrent_dropout=0.25, return_sequences=True)
    x, start = tf.zeros([200, 2, 1]), tf.ones([200, 50])
    built(layer, x).set_weights([np.zeros([1, 50]), np.eye(50)])
    train = tf.function(lambda: layer(x, initial_state=[start], training=True))
    first, second = train().numpy(), train().numpy()
    assert len(calls()) == 2
    assert np.all(np.isclose(first[:, 0], 0) | np.isclose(first[:, 0], 4 / 3))
    assert np.allclose(first[:, 1], first[:, 0] ** 2)
    assert np.mean(first == 0) == pytest.approx(0.25, abs=0.02)
    assert np.mean((first == 0) & (second == 0)) == pytest.approx(1 / 16, abs=0.01)
    assert np.all(layer(x, initial_state=[start], training=False) == 1)

    with tf.GradientTape() as outer:
        outer.watch(start)
        with tf.GradientTape() as inner:
            inner.watch(start)
            scales = layer(x, initial_state=[start], training=True)[:, 0]
            loss = scales**2 / 2
        gradient = inner.gradient(loss, start)
    assert_close([gradient, outer.gradient(gradient, start)], [scales**2] * 2, 1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_a_gradient_penalty(keras, kind, calls):
    x, states = draw(SHAPE), states_for(kind)
    options = {"return_state": True, "return_sequences": kind != "GRU"}
    layer = built(getattr(keras.layers, kind)(6, go_backwards=kind == "LSTM", **options), x)
    sources = [x, *states, *variables_of(layer)]

    def squares():
        return [each**2 for each in layer(x, mask=MASK, initial_state=states)]

    def second():
        return with_gradients(lambda: with_gradients(squares, sources)[1], sources)

    with stock():
        expected = second()
    for function in (second, tf.function(second)):
        assert_close(function(), expected, 1e-4)
        assert sum("second derivative" in line for line in calls()) == 1


def test_a_gradient_penalty_through_both_directions(keras, calls):
    x = draw(SHAPE)
    inner = keras.layers.LSTM(6, return_sequences=True, return_state=True)
    layer = built(keras.layers.Bidirectional(inner), x)
    sources = [x, *variables_of(layer)]

    def first():
        return with_gradients(lambda: [each**2 for each in layer(x, mask=MASK)], sources)[1]

    found = with_gradients(first, sources)
    assert sum("second derivative" in line for line in calls()) == 1
    with stock():
        assert_close(found, with_gradients(first, sources), 1e-4)


def test_jacobians_and_forward_mode(keras, calls):
    x = draw((2, 3, 3))
    layer = built(keras.layers.GRU(2), x)

    def derivatives():
        with tf.autodiff.ForwardAccumulator(x, x**2) as forward:
            along = forward.jvp(layer(x))
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = layer(x)
        return [along, tape.jacobian(y, x)]

    found = derivatives()
    assert calls()
    with stock():
        assert_close(found, derivatives(), 1e-4)


def test_a_third_derivative_says_what_to_do(keras):
    x = draw(SHAPE)
    layer = built(keras.layers.GRU(2), x)

    def derivative(order):
        return with_gradients(lambda: derivative(order - 1), x)[1] if order else layer(x)

    with pytest.raises(LookupError, match=r"anyrnn.tensorflow.stock\(\)"):
        derivative(3)


def classifier(keras):
    keras.utils.set_random_seed(0)
    layers = keras.layers
    return keras.Sequential(
        [
            keras.Input([4]),
            layers.Embedding(9, 3, mask_zero=True),
            layers.Bidirectional(layers.GRU(4, return_sequences=True)),
            layers.LSTM(4),
            layers.Dense(1),
        ]
    )


WORDS = np.array([[0, 0, 3, 4], [0, 1, 2, 8], [5, 6, 7, 1], [0, 0, 0, 2]])


def test_fit_with_left_padding(keras, calls):
    def losses(eagerly):
        model = classifier(keras)
        model.compile(keras.optimizers.SGD(0.5), "mse", run_eagerly=eagerly)
        return model.fit(WORDS, np.arange(4.0), epochs=3, shuffle=False, verbose=0).history["loss"]

    found = losses(False)
    assert len(calls()) == 3 * 2 * 2
    with stock():
        assert found == pytest.approx(losses(True), rel=1e-5)  # stock is slow to trace


def my_relu(x):
    return tf.nn.relu(x) * 2


my_relu.__name__ = "relu"


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda layers: layers.LSTM(6, activation="selu"), "an activation is selu"),
        (lambda layers: layers.GRU(6, activation=my_relu), "an activation is relu"),
        (lambda layers: layers.SimpleRNN(6, unroll=True), "unroll is set"),
        (lambda layers: layers.GRU(6, dropout=0.5, implementation=1), "implementation=1"),
        (lambda layers: layers.LSTM(6, recurrent_dropout=1.0), "a dropout rate is 1"),
        (lambda layers: layers.RNN([layers.GRUCell(6)] * 1), "the cell is a .*StackedRNNCells"),
        (lambda layers: layers.RNN(type("Mine", (layers.GRUCell,), {})(6)), "the cell is a .*Mine"),
    ],
)
def test_what_is_not_covered_runs_stock_with_one_warning(keras, make, reason, calls):
    layer = make(keras.layers)
    with pytest.warns(UserWarning, match=reason) as caught:
        compare(layer, calls, 0)
        layer(draw(SHAPE))
    assert sum("anyrnn" in str(each.message) for each in caught) == 1


@pytest.mark.parametrize("by_model", [False, True])
def test_xla_runs_stock_with_one_warning(keras, by_model, calls):
    model = keras.Sequential([keras.Input(SHAPE[1:]), keras.layers.GRU(2)])
    x = draw(SHAPE)
    expected = model(x)
    assert len(calls()) == 1
    with pytest.warns(UserWarning, match="XLA") as caught:
        if by_model:
            model.compile("sgd", "mse", jit_compile=True)
            found = model.predict_on_batch(x)
        else:
            found = tf.function(lambda y: model(y), jit_compile=True)(x)
    assert sum("anyrnn" in str(each.message) for each in caught) == 1
    assert not calls()
    assert_close(found, expected, 1e-5)


def test_a_cuda_gpu_keeps_what_cudnn_runs(keras, monkeypatch, calls):
    """Keras doesn't see the pretended GPU, so the test stands in for its cuDNN path."""
    monkeypatch.setattr(tf.test, "is_built_with_cuda", lambda: True)
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: [kind])
    x, asked = draw(SHAPE), []
    if is_keras3(keras):
        backend = importlib.import_module("keras.src.backend.tensorflow.rnn")
        monkeypatch.setattr(backend, "_is_gpu_available", lambda: True)
        monkeypatch.setattr(backend, "_cudnn_lstm", lambda *_: asked.append(1) or (x, x, [x, x]))
    else:
        module = importlib.import_module(keras.layers.LSTM.__module__)
        monkeypatch.setattr(module, "standard_lstm", lambda **_: asked.append(1) or [x] * 5)
    keras.layers.LSTM(3)(x)
    assert (len(asked), calls()) == (1, [])
    keras.layers.LSTM(3, activation="relu")(x)
    assert (len(asked), len(calls())) == (1, 1)


def test_ragged_rows(keras2, calls):
    x = tf.RaggedTensor.from_row_lengths(draw((7, 3)), [4, 0, 1, 2])
    for sequences, backwards in itertools.product((False, True), repeat=2):
        layer = keras2.layers.GRU(6, return_sequences=sequences, go_backwards=backwards)
        compare(layer, calls, x=x)


def test_time_major(keras2, calls):
    layer = keras2.layers.LSTM(6, time_major=True, return_sequences=True, go_backwards=True)
    compare(layer, calls, x=draw((4, 5, 3)), mask=tf.transpose(MASK))


def test_a_keras_saved_model(keras2, calls, tmp_path):
    """Saving traces every layer's `call`, by its signature."""
    layers = keras2.layers
    both = layers.Bidirectional(layers.GRU(2, return_sequences=True))
    stack = [both, layers.SimpleRNN(2, recurrent_dropout=0.5)]
    model, x = keras2.Sequential([keras2.Input(SHAPE[1:]), *stack]), draw(SHAPE)
    model.save(str(tmp_path))
    loaded = keras2.models.load_model(str(tmp_path)), tf.saved_model.load(str(tmp_path))
    found = [each(x) for each in loaded]
    assert len(calls()) == 4
    with stock():
        assert_close(found, [model(x)] * 2, 1e-5)


def test_initial_states_from_other_layers(keras, calls):
    x, state = keras.Input(SHAPE[1:]), keras.Input([6])
    model = keras.Model([x, state], keras.layers.LSTM(6)(x, initial_state=[state, state * 2]))
    given = [draw(SHAPE), draw((5, 6))]
    found = model(given)
    assert len(calls()) == 1
    with stock():
        assert_close(found, model(given), 1e-5)


@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
def test_cudnn_layers(keras2, kind, calls, tmp_path):
    """They match the plain layers, to which Keras itself converts their saved weights."""
    home = importlib.import_module(f"{keras2.layers.RNN.__module__[:-8]}cudnn_{kind.lower()}")
    x, models = draw(SHAPE), []
    for make in (getattr(home, f"CuDNN{kind}"), getattr(keras2.layers, kind)):
        layer = keras2.layers.Bidirectional(make(6, return_sequences=True))
        models.append(keras2.Sequential([keras2.Input(SHAPE[1:]), layer]))
    old, plain = models
    file = str(tmp_path / "old.h5")
    built(old, x).save(file)
    plain.load_weights(file)
    loaded = keras2.models.load_model(file, {f"CuDNN{kind}": getattr(home, f"CuDNN{kind}")})
    calls()
    found = with_gradients(lambda: loaded(x), x)
    assert len(calls()) == 4
    with stock():
        assert_close(found, with_gradients(lambda: plain(x), x), 1e-5)

    loaded.compile(keras2.optimizers.SGD(0.5), "mse")
    losses = loaded.fit(x, tf.zeros([5, 4, 12]), epochs=3, verbose=0).history["loss"]
    assert len(calls()) == 3 * 4
    assert losses[2] < losses[1] < losses[0]
