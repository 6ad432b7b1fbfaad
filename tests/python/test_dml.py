"""anyrnn.dml, against ONNX Runtime's CPU provider, whose operators DirectML's mirror."""

import re
from concurrent.futures import ThreadPoolExecutor
from itertools import count, takewhile

import numpy as np
import onnx
import onnxruntime
import pytest

import anyrnn.dml as dml
from anyrnn._library import c

FLOAT32, FLOAT16, UINT32 = (dml.TensorDataType[name] for name in ("FLOAT32", "FLOAT16", "UINT32"))
FORWARD, BACKWARD, BIDIRECTIONAL = dml.RecurrentNetworkDirection
BOTH, SEQUENCE, SINGLE = dml.OutputOptions
GATES = {"rnn": 1, "gru": 3, "lstm": 4}
USUAL = {"rnn": ["TANH"], "gru": ["SIGMOID", "TANH"], "lstm": ["SIGMOID", "TANH", "TANH"]}
# ONNX's name, and the parameters
ACTIVATIONS = {
    "SIGMOID": ("Sigmoid", ()),
    "TANH": ("Tanh", ()),
    "SOFTSIGN": ("Softsign", ()),
    "HARD_SIGMOID": ("HardSigmoid", (0.3, 0.4)),
    "SCALED_TANH": ("ScaledTanh", (0.9, 1.3)),
    "RELU": ("Relu", ()),
    "LEAKY_RELU": ("LeakyRelu", (0.1,)),
    "ELU": ("Elu", (0.8,)),
    "LINEAR": ("Affine", (0.5, 0.1)),
}


def fused(name, *parameters):
    return dml.FusedActivation(dml.OperatorType[f"ACTIVATION_{name}"], *parameters)


class Script:
    """What every PyDirectML script sets up."""

    def __init__(self):
        self.device = dml.Device(use_gpu=False)
        self.builder = dml.GraphBuilder(self.device)
        self.bindings = []

    def bind(self, values, desc=None):
        desc = desc or dml.TensorDesc(dml.TensorDataType[values.dtype.name.upper()], values.shape)
        tensor = dml.input_tensor(self.builder, len(self.bindings), desc)
        self.bindings.append(dml.Binding(tensor, values))
        return tensor

    def apply(self, name, arrays, **options):
        usual = {"direction": FORWARD, "output_options": BOTH}
        usual["activation_descs"] = [fused(each) for each in USUAL[name]]
        tensors = {field: self.bind(values) for field, values in arrays.items()}
        return getattr(dml, name)(**usual | tensors | options)

    def compute(self, outputs):
        model = self.builder.build(dml.ExecutionFlags.NONE, outputs)
        return self.device.compute(model, self.bindings, outputs)


def run(name, arrays, **options):
    script = Script()
    return script.compute([script.apply(name, arrays, **options)])


def tensors(name, *, seed=0, directions=1, steps=4, batch=3, width=2, hidden=5, dtype=np.float32):
    """Every input, in DirectML's shapes."""
    random, gated = np.random.default_rng(seed), GATES[name] * hidden
    shapes = {
        "input": (1, steps, batch, width),
        "weight": (1, directions, gated, width),
        "recurrence": (1, directions, gated, hidden),
        "bias": (1, 1, directions, 2 * gated),
        "hidden_init": (1, directions, batch, hidden),
    }
    if name == "lstm":
        shapes["cell_mem_init"] = shapes["hidden_init"]
        shapes["peephole"] = (1, 1, directions, 3 * hidden)
    arrays = {field: random.uniform(-0.7, 0.7, s).astype(dtype) for field, s in shapes.items()}
    return arrays | {"sequence_lengths": random.integers(1, steps + 1, (1, 1, 1, batch), np.uint32)}


def stock(name, arrays, activations=None, **attributes):
    ranks = {"input": 3, "weight": 3, "recurrence": 3, "bias": 2, "sequence_lengths": 1}
    ranks |= {"hidden_init": 3} | ({"cell_mem_init": 3, "peephole": 2} if name == "lstm" else {})
    feeds = {
        field: each.reshape(each.shape[-ranks[field] :]).astype(
            np.int32 if each.dtype == np.uint32 else np.float32
        )
        for field, each in arrays.items()
    }
    if activations:
        listed = [ACTIVATIONS[each] for each in activations]
        attributes["activations"] = [spelling for spelling, _ in listed]
        for place, attribute in enumerate(["activation_alpha", "activation_beta"]):
            values = [numbers[place] for _, numbers in listed if len(numbers) > place]
            attributes |= {attribute: values} if values else {}
    results = ["y", "h", "c"][: 2 + (name == "lstm")]
    make = onnx.helper
    node = make.make_node(
        name.upper(),
        [field if field in feeds else "" for field in ranks],
        results,
        hidden_size=arrays["recurrence"].shape[-1],
        **attributes,
    )
    inputs = [
        make.make_tensor_value_info(field, make.np_dtype_to_tensor_dtype(each.dtype), each.shape)
        for field, each in feeds.items()
    ]
    outputs = [make.make_tensor_value_info(each, onnx.TensorProto.FLOAT, None) for each in results]
    graph = make.make_graph([node], name, inputs, outputs)
    model = make.make_model(graph, opset_imports=[make.make_opsetid("", 14)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    y, *states = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)
    return [y, *(state[None] for state in states)]


def assert_all_near(actual, expected, tolerance=1e-5):
    for ours, theirs in zip(actual, expected, strict=True):
        assert ours.shape == theirs.shape
        assert np.linalg.norm(ours - theirs) <= tolerance * np.linalg.norm(theirs)


@pytest.mark.parametrize("wrap", [lambda gru: [gru], lambda gru: gru, lambda gru: [gru.single]])
def test_the_calls_of_the_public_gru_report(wrap):
    """With zero weights both gates and the candidate are 1/2, so h goes 0, 1/4, 3/8."""
    device = dml.Device(True, True)
    builder = dml.GraphBuilder(device)
    x = dml.input_tensor(builder, 0, dml.TensorDesc(FLOAT32, [1, 2, 3, 3]))
    bindings, weights = [dml.Binding(x, np.arange(1, 19, dtype=np.float32))], []
    for sizes in ([1, 1, 15, 3], [1, 1, 15, 5]):
        desc = dml.TensorDesc(FLOAT32, dml.TensorFlags.OWNED_BY_DML, sizes)
        weights.append(dml.input_tensor(builder, len(bindings), desc))
        bindings.append(dml.Binding(weights[-1], np.zeros(weights[-1].get_output_desc().sizes)))
    gru = dml.gru(
        input=x,
        weight=weights[0],
        recurrence=weights[1],
        activation_descs=[fused("SIGMOID"), fused("SIGMOID")],
        direction=dml.RecurrentNetworkDirection.FORWARD,
        output_options=dml.OutputOptions.Single,
    )
    model = builder.build(dml.ExecutionFlags.NONE, wrap(gru))
    (result,) = device.compute(model, bindings, wrap(gru))
    expected = np.full((1, 1, 3, 5), 0.375, np.float32)
    np.testing.assert_array_equal(np.array(result, np.float32), expected, strict=True)


@pytest.mark.parametrize("seed", range(36))
@pytest.mark.parametrize("name", GATES)
def test_random_descriptors_match_onnx_runtime(name, seed):
    random = np.random.default_rng(seed)
    direction, dtype = dml.RecurrentNetworkDirection(seed % 3), [np.float32, np.float16][seed > 26]
    directions = 1 + (direction is BIDIRECTIONAL)
    sizes = dict(zip(["steps", "batch", "width", "hidden"], random.integers(1, 9, 4), strict=True))
    arrays = tensors(name, seed=seed, directions=directions, dtype=dtype, **sizes)
    arrays = {k: v for at, (k, v) in enumerate(arrays.items()) if at < 3 or random.random() < 0.6}
    # The stock RNN hands out parameters by another rule, so its activations take none.
    choices = list(ACTIVATIONS)[: 3 if name == "rnn" else None]
    activations = [
        random.choice(["SIGMOID", "HARD_SIGMOID"] if usual == "SIGMOID" else choices)
        for usual in USUAL[name] * directions
    ]
    ours = {"activation_descs": [fused(each, *ACTIVATIONS[each][1]) for each in activations]}
    theirs = {"direction": ["forward", "reverse", "bidirectional"][direction]}
    first, second = map(int, random.integers(2, size=2))
    if name == "gru":
        ours["linear_before_reset"] = theirs["linear_before_reset"] = first
    if name == "lstm":
        ours["couple_input_forget"] = theirs["input_forget"] = first
        ours |= {"clip_threshold": 0.5, "use_clip_threshold": second}
        theirs |= {"clip": 0.5} if second else {}
    results = run(name, arrays, direction=direction, **ours)
    assert {each.dtype for each in results} == {np.dtype(dtype)}
    tolerance = 1e-5 if dtype is np.float32 else 2e-3
    assert_all_near(results, stock(name, arrays, activations, **theirs), tolerance)


def test_a_gru_resets_after_its_product_by_default():
    arrays = tensors("gru")
    assert_all_near(run("gru", arrays), stock("gru", arrays, linear_before_reset=1))


@pytest.mark.parametrize(
    ("activation", "expected"),
    [
        (("IDENTITY",), [-1, 0.5, 2]),
        (("THRESHOLDED_RELU", 0.5), [0, 0, 2]),
        (("THRESHOLDED_RELU",), [0, 0.5, 2]),
        (("LEAKY_RELU",), [0, 0.5, 2]),  # the parameters default to 0, not to ONNX's values
        (("SOFTPLUS", 1), np.log1p(np.exp([-1, 0.5, 2]))),
    ],
)
def test_activations_alone(activation, expected):
    ones = np.ones((1, 1, 1, 1), np.float32)
    arrays = {"input": ones * np.float32([[-1], [0.5], [2]]), "weight": ones, "recurrence": ones}
    _, single = run("rnn", arrays, activation_descs=[fused(*activation)])
    np.testing.assert_allclose(single.ravel(), expected, rtol=1e-6)


@pytest.mark.parametrize("name", GATES)
def test_output_options_pick_the_outputs(name):
    arrays = tensors(name)
    sequence, *states = run(name, arrays)
    assert_all_near(run(name, arrays, output_options=SEQUENCE), [sequence], 0)
    assert_all_near(run(name, arrays, output_options=SINGLE), states, 0)
    script = Script()
    outputs = script.apply(name, arrays, output_options=SINGLE)
    assert outputs.single.get_output_desc().sizes == [1, 1, 3, 5]
    with pytest.raises(TypeError, match=r"outputs\[0\] is None.*output_options"):
        script.compute([outputs.sequence])


def test_an_empty_row_keeps_its_state():
    arrays = tensors("gru") | {"sequence_lengths": np.uint32([[[[0, 4, 0]]]])}
    sequence, single = run("gru", arrays)
    assert not sequence[:, :, ::2].any()
    np.testing.assert_array_equal(single[:, :, ::2], arrays["hidden_init"][:, :, ::2])


def test_one_operator_feeds_another():
    script, first, second = Script(), tensors("lstm"), tensors("gru", seed=1)
    encoder = script.apply("lstm", first)
    decoder = script.apply("gru", second, hidden_init=encoder.cell_single)
    script.apply("rnn", tensors("rnn"))  # unused, so its inputs need no bindings
    del script.bindings[len(first) + len(second) :]
    _, h, c = stock("lstm", first)
    y, _ = stock("gru", second | {"hidden_init": c}, linear_before_reset=1)
    assert_all_near(script.compute([decoder.sequence, encoder.single]), [y, h])


def test_bindings_are_copies_and_new_ones_are_seen_by_any_thread():
    script, problems = Script(), [tensors("gru", seed=seed) for seed in range(3)]
    expected = [stock("gru", arrays, linear_before_reset=1) for arrays in problems]
    inputs = {field: script.bind(values) for field, values in problems[0].items()}
    gru = script.apply("gru", {}, **inputs)
    model = script.builder.build(dml.ExecutionFlags.NONE, [gru])
    bound = [[dml.Binding(inputs[field], each[field]) for field in inputs] for each in problems]
    problems[1]["weight"][...] = np.nan
    order = [0, 0, 1, 2, 2, 0, 1] * 8
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda at: script.device.compute(model, bound[at], [gru]), order))
    for at, result in zip(order, results, strict=True):
        assert_all_near(result, expected[at])


def test_strided_and_broadcast_tensors():
    script, arrays = Script(), tensors("gru", directions=2)
    state = arrays["hidden_init"][:, :, :1]
    arrays["hidden_init"] = np.repeat(state, 3, axis=2)
    descs = {
        "input": dml.TensorDesc(FLOAT32, [1, 4, 3, 2], [0, 2, 8, 1]),
        "weight": dml.TensorDesc(FLOAT32, [1, 2, 15, 2], dml.TensorPolicy.interleaved_channel),
        "hidden_init": dml.TensorDesc(FLOAT32, dml.NONE.value, [1, 2, 3, 5], [0, 5, 0, 1], 48, 0),
    }
    stored = {
        "input": arrays["input"].swapaxes(1, 2),
        "weight": np.moveaxis(arrays["weight"], 1, -1),
        "hidden_init": state,
    }
    strided = {field: script.bind(stored[field], desc) for field, desc in descs.items()}
    options = {"direction": BIDIRECTIONAL, "activation_descs": list(map(fused, USUAL["gru"] * 2))}
    results = script.compute([script.apply("gru", arrays, **strided, **options)])
    assert_all_near(results, run("gru", arrays, **options), 0)


@pytest.mark.parametrize(
    "lengths", [[4, 0, 2], np.float32([4, 0, 2]), np.uint32([4, 0, 2]).view(np.float32)]
)
def test_lengths_bind_as_numbers_or_as_the_bits_of_floats(lengths):
    script, arrays = Script(), tensors("rnn") | {"sequence_lengths": np.uint32([[[[4, 0, 2]]]])}
    bound = script.bind(lengths, dml.TensorDesc(UINT32, [1, 1, 1, 3]))
    results = script.compute([script.apply("rnn", arrays, sequence_lengths=bound)])
    assert_all_near(results, run("rnn", arrays), 0)


def test_a_descriptor_has_pydirectml_s_fields():
    desc = dml.TensorDesc(data_type=dml.FLOAT16, flags=dml.OWNED_BY_DML, sizes=(1, 1, 3, 5))
    desc.sizes.append(7)
    assert (desc.data_type, desc.flags, desc.sizes, desc.strides) == (2, 1, [1, 1, 3, 5], None)
    assert (desc.total_tensor_size_in_bytes, desc.guaranteed_base_offset_alignment) == (32, 0)


def raises(kind, words):
    return pytest.raises(kind, match=re.escape(words))


@pytest.mark.parametrize(
    ("field", "shape", "words"),
    [
        ("input", (4, 3, 2), "expected [1, 4, 3, 2] (1, seq_length, batch_size, input_size)"),
        ("weight", (1, 1, 20, 3), "expected [1, 1, 20, 2] (1, num_directions, 4 * hidden_size, in"),
        ("weight", (1, 2, 20, 2), "expected [1, 1, 20, 2]"),
        ("recurrence", (1, 1, 15, 5), "expected [1, 1, 20, 5]"),
        ("bias", (1, 1, 1, 20), "expected [1, 1, 1, 40] (1, 1, num_directions, 8 * hidden_size)"),
        ("hidden_init", (1, 1, 5, 3), "expected [1, 1, 3, 5]"),
        ("cell_mem_init", (1, 3, 5), "expected [1, 1, 3, 5]"),
        ("sequence_lengths", (3,), "expected [1, 1, 1, 3]"),
        ("peephole", (1, 1, 1, 20), "expected [1, 1, 1, 15]"),
    ],
)
def test_wrong_sizes_name_the_field_what_was_given_and_what_is_needed(field, shape, words):
    arrays = tensors("lstm")
    with raises(ValueError, f"lstm: {field} has sizes {list(shape)}, {words}"):
        Script().apply("lstm", arrays | {field: np.ones(shape, arrays[field].dtype)})


@pytest.mark.parametrize(
    ("field", "dtype", "words"),
    [
        ("input", np.float64, "FLOAT64, expected FLOAT32 or FLOAT16"),
        ("bias", np.float16, "FLOAT16, expected FLOAT32"),
        ("sequence_lengths", np.int32, "INT32, expected UINT32"),
    ],
)
def test_wrong_types_are_named(field, dtype, words):
    arrays = tensors("gru")
    with raises(ValueError, f"gru: {field} has data_type {words}"):
        Script().apply("gru", arrays | {field: arrays[field].astype(dtype)})


@pytest.mark.parametrize(
    ("options", "kind", "words"),
    [
        ({"activation_descs": [fused("TANH")]}, ValueError, "has length 1, expected 3 for direc"),
        ({"activation_descs": None}, TypeError, "activation_descs is None, expected a list of 3"),
        ({"activation_descs": ["tanh"] * 3}, TypeError, "activation_descs[0] is 'tanh'"),
        ({"activation_descs": [fused("SOFTMAX")] * 3}, NotImplementedError, "is ACTIVATION_SOFTM"),
        ({"activation_descs": [fused("SOFTPLUS")] * 3}, NotImplementedError, "param_1 is 0.0"),
        ({"direction": None}, TypeError, "direction is None, expected a dml.RecurrentNetworkDir"),
        ({"output_options": FORWARD}, TypeError, "expected a dml.OutputOptions"),
        ({"use_clip_threshold": True}, ValueError, "clip_threshold is 0.0, expected a number abo"),
        ({"weight": np.ones(3)}, TypeError, "weight is a ndarray, expected a dml.Expression"),
    ],
)
def test_wrong_options_are_named(options, kind, words):
    with raises(kind, words):
        Script().apply("lstm", tensors("lstm"), **options)


def test_wrong_descriptors_and_data_are_refused():
    with raises(ValueError, "sizes is [1, 0], expected numbers from 1"):
        dml.TensorDesc(FLOAT32, [1, 0])
    with raises(ValueError, "strides is [1], expected one for each"):
        dml.TensorDesc(FLOAT32, [2, 3], [1])
    with raises(ValueError, "total_tensor_size_in_bytes is 20, expected at least 24"):
        dml.TensorDesc(FLOAT32, dml.TensorFlags.NONE, [2, 3], None, 20, 0)
    with raises(ValueError, "data has 5 elements, expected 6 for sizes [2, 3]"):
        Script().bind(np.zeros(5), dml.TensorDesc(FLOAT32, [2, 3]))
    for wrong in (-1, 1.5, np.nan):
        with raises(ValueError, f"data[1] is {wrong}, expected a uint32 number"):
            Script().bind([1, wrong], dml.TensorDesc(UINT32, [2]))
    with raises(ValueError, "gru: sequence_lengths[1] is 5, expected 0 to 4"):
        run("gru", tensors("gru") | {"sequence_lengths": np.uint32([[[[1, 5, 1]]]])})


def test_wrong_graphs_and_bindings_are_refused():
    script, other = Script(), Script()
    gru = script.apply("gru", tensors("gru"))
    model = script.builder.build(dml.ExecutionFlags.NONE, [gru.single])
    x, weight, *rest = script.bindings
    for bindings, kind, words in [
        ([x, weight], ValueError, "inputs has 2 bindings, expected one for input 2"),
        ([x, None, *rest], TypeError, "inputs[1] is a NoneType, expected a dml.Binding"),
        ([weight, x, *rest], ValueError, "inputs[0] has 30 elements, expected 24"),
        ([rest[-1], weight, *rest], ValueError, "inputs[0] has type uint32, expected float32"),
    ]:
        with raises(kind, words):
            script.device.compute(model, bindings, [gru.single])
    with raises(ValueError, "an expression that build was not given"):
        script.device.compute(model, script.bindings, [gru.sequence])
    with raises(ValueError, "built for another device"):
        other.device.compute(model, script.bindings, [gru.single])
    with raises(ValueError, "another GraphBuilder's expression"):
        other.compute([gru])
    with raises(ValueError, "hidden_init is from another GraphBuilder"):
        other.apply("gru", tensors("gru"), hidden_init=gru.single)


def test_other_operators_are_out_of_scope():
    x = Script().bind(np.ones((1, 1, 2, 2), np.float32))
    with raises(NotImplementedError, "dml.gemm is out of scope"):
        dml.gemm(x, b=x)
    with raises(NotImplementedError, "dml.PaddingMode is out of scope"):
        dml.padding(x, dml.PaddingMode.EDGE)
    with raises(NotImplementedError, "Arithmetic on expressions is out of scope"):
        2.0 * x
    assert not hasattr(dml, "transformer")


def test_a_device_says_which_it_is(monkeypatch):
    monkeypatch.setenv("ANYRNN_DEVICE", "nothing")
    device = dml.Device(use_gpu=False)
    assert repr(device) == f"dml.Device on CPU (cpu: {device.description})"
    with raises(NotImplementedError, 'ANYRNN_DEVICE) is "nothing"'):
        dml.Device()


def test_opencl_on_the_processor_is_no_gpu(monkeypatch):
    opencl = {}
    for name in takewhile(bool, map(c.anyrnn_device_name, count())):
        if name.startswith(b"opencl"):
            monkeypatch.setenv("ANYRNN_DEVICE", name.decode())
            opencl[name.decode()] = dml.Device(use_gpu=True)
    pocl = [name for name, each in opencl.items() if re.match("cpu|pthread", each.description)]
    if not pocl:
        pytest.skip("PoCL's CPU driver is not installed")
    assert repr(opencl[pocl[0]]).startswith(f"dml.Device on CPU ({pocl[0]}: ")
    monkeypatch.delenv("ANYRNN_DEVICE")
    best = dml.Device(use_gpu=True)
    assert best.name not in pocl
    assert repr(best).startswith(
        "dml.Device on CPU (cpu: " if best.name == "cpu" else "dml.Device on GPU"
    )
