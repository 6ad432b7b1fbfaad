"""The CudnnRNN family against plain_cudnn.py."""

import itertools
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import plain_cudnn
from plain_cudnn import GATES, Case
from support import BOUNDS, assert_close, draw, weighted_sum, with_gradients

RAGGED = (4, 0, 2)
VERSIONS = ("", "V2", "V3")
CASES = [
    *(Case(v, mode, 2, d) for v, mode, d in itertools.product(VERSIONS, GATES, (1, 2))),
    *(
        Case("V3", mode, 2, 2, time_major=order, lengths=RAGGED)
        for mode, order in itertools.product(GATES, (True, False))
    ),
    *(Case("V2", mode, 2, 2, "skip_input", inputs=5) for mode in GATES),
    *(Case("", "gru", input_mode="auto_select", inputs=inputs) for inputs in (3, 5)),
    Case(layers=2, directions=2, projection=2, lengths=RAGGED, time_major=False),
    Case(projection=2, input_mode="skip_input", inputs=5),
    Case(projection=5),  # as wide as the cell, which means none
    *(
        Case("V3", mode, 2, 2, lengths=RAGGED, dtype=dtype)
        for mode, dtype in itertools.product(("lstm", "gru"), ("float64", "float16", "bfloat16"))
    ),
]
HAS_BFLOAT16 = not tf.__version__.startswith("2.10.")


def name_of(case):
    return "-".join(str(each) for each in vars(case).values()).replace(" ", "")


def skip_absent_type(case):
    if case.dtype == "bfloat16" and not HAS_BFLOAT16:
        pytest.skip("this TensorFlow's ops don't allow bfloat16")


def check(case, compute, calls):
    sources = case.sources()
    found = with_gradients(lambda: list(compute(*sources)[:3]), sources)
    assert len(calls()) == 2
    wide = [tf.cast(each, tf.float64) for each in sources]
    expected = with_gradients(lambda: plain_cudnn.compute(case, *wide), wide)
    for ours, theirs, bound in zip(found, expected, BOUNDS[case.dtype], strict=True):
        assert {each.dtype.name for each in ours} == {case.dtype}
        assert_close(ours, theirs, bound)


@pytest.mark.once
@pytest.mark.parametrize("case", CASES, ids=name_of)
def test_eagerly(case, calls):
    skip_absent_type(case)
    check(case, case.op, calls)


def through_saved_model(function, arguments, folder):
    module = tf.Module()
    module.function = tf.function(function, [tf.TensorSpec.from_tensor(x) for x in arguments])
    tf.saved_model.save(module, str(folder))
    loaded = tf.saved_model.load(str(folder))
    return lambda *given: loaded.function(*given)


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("mode", ["lstm", "gru"])
def test_in_a_function_and_a_saved_model(version, mode, calls, tmp_path):
    case = Case(version, mode, 2, 2, lengths=RAGGED if version == "V3" else (4, 4))

    def compute(x, h, c, params):
        return list(case.op(x, h, c, params)[:3])

    def both(*sources):
        return with_gradients(lambda: compute(*sources), sources)

    check(case, tf.function(compute), calls)
    check(case, through_saved_model(compute, case.sources(), tmp_path / "forward"), calls)
    found = through_saved_model(both, case.sources(), tmp_path / "both")(*case.sources())
    assert len(calls()) == 2
    assert_close(found, both(*case.sources()), 0)


@pytest.mark.parametrize("version", VERSIONS)
def test_inference_drops_nothing(version, calls):
    case = Case(version, layers=2)
    found = case.op(*case.sources(), is_training=False, dropout=0.5)
    assert len(calls()) == 1
    assert found.reserve_space.shape == []
    assert_close(list(found[:3]), list(case.op(*case.sources())[:3]), 1e-6)


def backprop(case, sources, forward, **more):
    """The gradient op by hand, with the outputs as their own gradients."""
    names = ["input", "input_h", "input_c", "params"]
    named = dict(zip(names, sources, strict=True)) | forward._asdict()
    named |= {f"{name}_backprop": named[name] for name in ("output", "output_h", "output_c")}
    named |= {"sequence_lengths": case.lengths, **case.attributes()}
    return list(tf.raw_ops.CudnnRNNBackpropV3(**named | more))


def test_dropout_between_layers():
    # Both layers pass on what is positive, so the output shows the scales.
    case = Case("", "rnn_relu", 2, inputs=50, units=50, steps=40, lengths=(40,) * 10)
    x, h, c, _ = case.sources()
    x = tf.abs(x) + 1
    layer = [tf.eye(50), tf.zeros([50, 50])]
    params = tf.concat([tf.reshape(layer * 2, [-1]), tf.zeros(200)], 0)

    def scales(**seeds):
        with tf.GradientTape() as tape:
            tape.watch(x)
            output = case.op(x, h, c, params, dropout=0.25, **seeds).output
        assert_close(tape.gradient(output, x), output / x, 1e-6)
        return (output / x).numpy()

    tf.random.set_seed(0)  # forgets the kernels, and with them their counts of runs
    first, second, other = scales(seed=1), scales(seed=1), scales(seed2=1)
    assert np.all(np.isclose(first, 0) | np.isclose(first, 4 / 3))
    assert np.mean(first == 0) == pytest.approx(0.25, abs=0.02)
    for independent in (second, other):
        assert np.mean((first == 0) & (independent == 0)) == pytest.approx(1 / 16, abs=0.01)
    tf.random.set_seed(0)
    assert np.array_equal(scales(seed=1), first)


def test_a_copy_of_the_reserve_repeats_the_forward_pass(calls):
    case = Case(layers=3, lengths=RAGGED)
    forward = case.op(*case.sources(), dropout=0.5)
    expected = backprop(case, case.sources(), forward, dropout=0.5)
    assert len(calls()) == 2
    copy = tf.constant(forward.reserve_space.numpy().copy())
    assert np.isfinite(copy).all()
    found = backprop(case, case.sources(), forward, dropout=0.5, reserve_space=copy)
    assert len(calls()) == 2
    assert_close(found, expected, 0)


@pytest.mark.once
def test_many_tapes_and_layers_are_alive_at_once(calls):
    cases = [Case(mode="rnn_tanh", inputs=1 + i) for i in range(270)]
    forwards = [case.op(*case.sources()) for case in cases]
    for i in (0, 100, 269):
        found = backprop(cases[i], cases[i].sources(), forwards[i])
        again = backprop(cases[i], cases[i].sources(), cases[i].op(*cases[i].sources()))
        assert_close(found, again, 0)
    assert len(calls()) == 270 + 3 * 3 + 1  # the first layer had been dropped


def test_threads_share_a_reserve():
    case = Case(layers=2, directions=2)
    sources = case.sources()
    forward = case.op(*sources)
    expected = backprop(case, sources, forward)
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(lambda _: backprop(case, sources, forward), range(40)):
            assert_close(found, expected, 1e-6)


def test_inside_a_while_loop(calls):
    case = Case("", "gru", inputs=5)
    x, h, c, params = case.sources()

    def step(count, y):
        return count + 1, case.op(y, h, c, params).output

    def thrice():
        return tf.while_loop(lambda count, _: count < 3, step, (0, x))[1]

    found = tf.function(lambda: with_gradients(thrice, [x, params]))()
    assert len(calls()) == 6
    assert_close(found, with_gradients(thrice, [x, params]), 1e-6)


@pytest.mark.parametrize(("steps", "lengths"), [(0, (0, 0)), (4, ())])
def test_empty_arrays(steps, lengths):
    case = Case("", steps=steps, lengths=lengths)
    sources = case.sources()
    results, gradients = with_gradients(lambda: case.op(*sources)[:3], sources)
    assert results[0].shape == [steps, len(lengths), 5]
    assert_close(results[1:], tuple(sources[1:3]), 0)
    assert not gradients[3].numpy().any()


def test_padding_is_never_read():
    case = Case(directions=2, lengths=RAGGED)
    x, *rest = case.sources()
    spoiled = tf.where(tf.range(4)[:, None, None] < tf.constant(RAGGED)[:, None], x, np.nan)
    found, expected = (
        with_gradients(lambda y=y: case.op(y, *rest)[:3], rest) for y in (spoiled, x)
    )
    assert_close(found, expected, 0)
    assert np.isfinite(weighted_sum(found))


def sizes_of(case):
    sizes = {"num_layers": case.layers, "num_units": case.units, "input_size": case.inputs}
    return sizes | case.attributes()


def buffer_ops(case, version, params):
    """The size, the two lists, and the buffer made from them."""
    weights, biases = case.canonical_shapes()
    sizes, counts = sizes_of(case), {"num_params": len(weights)}
    if version:
        sizes["num_proj"] = case.projection
        counts = {"num_params_weights": len(weights), "num_params_biases": len(biases)}
    size = tf.raw_ops.CudnnRNNParamsSize(T=case.dtype, S=tf.int64 if version else tf.int32, **sizes)
    lists = getattr(tf.raw_ops, f"CudnnRNNParamsToCanonical{version}")(
        params=params, **sizes, **counts
    )
    again = getattr(tf.raw_ops, f"CudnnRNNCanonicalToParams{version}")(
        weights=lists.weights, biases=lists.biases, **sizes
    )
    return [size, list(lists.weights), list(lists.biases), again]


@pytest.mark.once
@pytest.mark.parametrize("case", CASES[16:], ids=name_of)
def test_the_opaque_buffer(case):
    skip_absent_type(case)
    params = case.sources()[3]
    for version in ["V2"] if case.projection else ["", "V2"]:
        expected = [tf.shape(params), *case.cut(params), params]
        assert_close(buffer_ops(case, version, params), expected, 0)


@pytest.mark.parametrize("version", ["", "V2"])
def test_the_buffer_in_a_function_and_a_saved_model(version, tmp_path):
    """With the offsets worked out by hand."""
    case = Case(layers=2, directions=2)
    params = tf.range(1080.0)

    def compute(given):
        return buffer_ops(case, version, given)

    for function in (tf.function(compute), through_saved_model(compute, [params], tmp_path)):
        size, weights, biases, again = function(params)
        assert size.numpy().tolist() == [1080]
        assert (weights[8][0, 0], biases[0][0], biases[8][0]) == (160, 920, 960)
        assert np.array_equal(again, params)


def refuses(message):
    return pytest.raises(tf.errors.InvalidArgumentError, match=re.escape(f"anyrnn: {message}"))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"input": draw((4, 3))}, "input has rank 2, expected 3"),
        ({"input_h": draw((3, 5))}, "input_h has rank 2, expected 3"),
        ({"input_c": 0.0}, "input_c has rank 0, expected 3"),
        ({"input_h": draw((1, 2, 5))}, "input_h has shape [1, 2, 5], expected [1, 3, 5]"),
        ({"input_h": draw((0, 3, 5))}, "axis 0 of input_h is 0, expected the number of layers"),
        ({"input_c": draw((1, 3, 4))}, "input_c has shape [1, 3, 4], expected [1, 3, 5]"),
        ({"params": draw((199,))}, "params has shape [199], expected [200]"),
        ({"params": draw((1, 2, 2, 50))}, "params has shape [1, 2, 2, ...], expected [200]"),
        ({"input": draw((4, 3, 0))}, "input_size is 0, expected 1 to"),
        ({"direction": "bidirectional"}, "axis 0 of input_h is 1, expected the number of layers"),
        ({"sequence_lengths": [4, 4]}, "sequence_lengths has shape [2], expected [3]"),
        ({"sequence_lengths": [4, 5, 4]}, "lengths[1] is 5, expected 0 to 4"),
        ({"sequence_lengths": [4, 4, -1]}, "lengths[2] is -1, expected 0 to 4"),
        ({"num_proj": 6}, "num_proj is 6, expected 0 to 5"),
        ({"num_proj": 2}, "input_h has shape [1, 3, 5], expected [1, 3, 2]"),
        ({"num_proj": 2, "rnn_mode": "gru"}, "num_proj is 2, expected 0: only an LSTM"),
        ({"input_mode": "skip_input"}, "input_size is 3"),
        ({"dropout": 1.5}, "dropout is 1.5"),
    ],
)
def test_a_wrong_forward_op(changes, message, calls):
    with refuses(message):
        Case().op(*Case().sources(), **changes)
    assert not calls()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"output": draw((4, 3, 4))}, "output has shape [4, 3, 4], expected [4, 3, 5]"),
        ({"output_backprop": draw((3, 3, 5))}, "output_backprop has shape [3, 3, 5], expected"),
        ({"output_h_backprop": draw((3, 5))}, "output_h_backprop has shape [3, 5], expected"),
        ({"output_c_backprop": 0.0}, "output_c_backprop has shape [], expected [1, 3, 5]"),
        ({"reserve_space": draw((6,))}, "reserve_space is of another origin"),
        ({"reserve_space": 0.0}, "reserve_space is of another origin"),
        ({"sequence_lengths": [4, 1, 4]}, "lengths or mask differ"),
    ],
)
def test_a_wrong_gradient_op(changes, message):
    case = Case()
    forward = case.op(*case.sources())
    with refuses(message):
        backprop(case, case.sources(), forward, **changes)


def test_wrong_buffer_ops():
    case = Case()
    params, sizes = case.sources()[3], sizes_of(case)
    weights, biases = case.cut(params)

    def size(**changes):
        return tf.raw_ops.CudnnRNNParamsSize(**sizes | {"T": tf.float32, "S": tf.int32} | changes)

    with refuses("num_layers is 0, expected 1 to 4096"):
        size(num_layers=0)
    with refuses("hidden_size is -1"):
        size(num_units=-1)
    with refuses("input_size has shape [1], expected []"):
        size(input_size=[3])
    with refuses("S is int32, expected int64: there are 40002000000 parameters"):
        size(num_units=100_000)
    with refuses("there are 6 weights and 6 biases, expected 8 and 8"):
        tf.raw_ops.CudnnRNNParamsToCanonical(params=params, num_params=6, **sizes)
    with refuses("params has shape [199], expected [200]"):
        tf.raw_ops.CudnnRNNParamsToCanonical(params=params[1:], num_params=8, **sizes)
    with refuses("there are 8 weights and 7 biases, expected 8 and 8"):
        tf.raw_ops.CudnnRNNCanonicalToParamsV2(weights=weights, biases=biases[1:], **sizes)
    with refuses("weights[0] has shape [3, 5], expected [5, 3]"):
        turned = [tf.transpose(each) for each in weights]
        tf.raw_ops.CudnnRNNCanonicalToParams(weights=turned, biases=biases, **sizes)
    flat = [tf.reshape(each, [-1]) for each in weights]
    found = tf.raw_ops.CudnnRNNCanonicalToParams(weights=flat, biases=biases, **sizes)
    assert np.array_equal(found, params)


def test_a_graph_of_the_first_release_still_runs():
    """It has our three ops with every word of their attributes, and what they gave as constants."""
    stored = (Path(__file__).parents[1] / "files" / "ops.pb").read_bytes()
    with tf.Graph().as_default() as graph, tf.compat.v1.Session() as session:
        tf.import_graph_def(tf.compat.v1.GraphDef.FromString(stored), name="")
        found, expected = session.run(["found:0", "expected:0"])
    assert len({op.type for op in graph.get_operations() if op.type.startswith("Anyrnn")}) == 3
    np.testing.assert_allclose(found, expected, atol=1e-9)
