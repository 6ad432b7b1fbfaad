"""The ONNX Runtime provider, against the stock one, ONNX's own cases and the equations."""

import importlib
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx import helper
from onnx.backend.test.case import node as backend_cases
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

import anyrnn
from anyrnn.onnxruntime import LIBRARY, PROVIDER, InferenceSession
from onnx_nodes import GATES, WEIGHTS, expected, graph_of, make_node, model_of, random_node
from onnx_sessions import STOCK, assert_close, options

for module in ("rnn", "gru", "lstm"):  # each adds its cases; loading every operator's takes long
    importlib.import_module(f"{backend_cases.__name__}.{module}")
BACKEND_CASES = list(backend_cases._NodeTestCases)


def stock(model, feeds):
    session = onnxruntime.InferenceSession(model.SerializeToString(), options(), STOCK)
    return session.run(None, feeds)


@pytest.fixture
def ours(calls):
    def run(model, feeds, count=1):
        results = InferenceSession(model, options()).run(None, feeds)
        assert len(calls()) == count
        return results

    return run


def test_the_backend_suite_has_cases_of_each_operator():
    assert {case.model.graph.node[0].op_type for case in BACKEND_CASES} == set(GATES)


@pytest.mark.parametrize("case", BACKEND_CASES, ids=lambda case: case.name)
def test_backend_case(ours, case):
    for inputs, outputs in case.data_sets:
        feeds = dict(zip((each.name for each in case.model.graph.input), inputs, strict=True))
        for got, wanted in zip(ours(case.model, feeds), outputs, strict=True):
            np.testing.assert_allclose(got, wanted, case.rtol, case.atol, strict=True)


def test_random_nodes_match_the_stock_runtime(ours):
    for seed in range(600):
        node = random_node(seed)
        results = ours(node.model(), node.feeds)
        assert_close(results, stock(node.model(), node.feeds), f"seed {seed}: {node.attributes}")


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", ml_dtypes.bfloat16])
def test_random_nodes_match_the_equations_in_both_layouts(ours, dtype):
    is_narrow = np.dtype(dtype).itemsize == 2  # a rounded sum may cross ThresholdedRelu's step
    for seed in range(1000, 1060 if is_narrow else 1200):
        node = random_node(seed, dtype, layouts=(0, 1), plain=is_narrow)
        if seed % 2:
            del node.attributes["hidden_size"]
        if dtype is ml_dtypes.bfloat16:
            results = ours(*cast_from_float32(node))
            results = [each.astype(dtype) for each in results]
        else:
            results = ours(node.model(), node.feeds)
        assert all(each.dtype == dtype for each in results)
        assert_close(results, expected(node), f"seed {seed}: {node.attributes}")


def cast_from_float32(node):
    """Python's `run` takes no bfloat16."""
    feeds, before = {}, []
    for name, array in node.feeds.items():
        feeds[f"fed_{name}"] = array if array.dtype == np.int32 else array.astype(np.float32)
        to = helper.np_dtype_to_tensor_dtype(array.dtype)
        before.append(helper.make_node("Cast", [f"fed_{name}"], [name], to=to))
    after = [helper.make_node("Cast", [name], [f"wide_{name}"], to=1) for name in node.outputs]
    outputs = [each.output[0] for each in after]
    return model_of([*before, node.proto(), *after], feeds, outputs, node.initializers), feeds


@pytest.mark.parametrize("opset", [1, 3, 7, 14, 22])
@pytest.mark.parametrize("operator", GATES)
def test_every_opset(ours, operator, opset):
    node = make_node(operator, **({"output_sequence": 1} if opset < 7 else {}))
    assert_close(ours(node.model(opset), node.feeds), expected(node))


@pytest.mark.parametrize(
    "attributes",
    [
        {"clip": 0.0},
        {"clip": -1.0},
        {"clip": np.inf},
        {"activations": ["Relu", "Tanh"]},
        {"activations": ["Affine"]},
        {"activations": ["Elu"], "activation_alpha": [0.3] * 20},
    ],
    ids=str,
)
@pytest.mark.parametrize("batch", [1, 2])
def test_an_rnn_follows_the_stock_runtime_where_the_specification_is_silent(
    ours, attributes, batch
):
    node = make_node("RNN", batch=batch, **attributes)
    assert_close(ours(node.model(), node.feeds), stock(node.model(), node.feeds))


def test_names_of_activations_may_have_any_case(ours):
    node = make_node("RNN", activations=["LeakyRelu"])
    wanted = expected(node)
    node.attributes["activations"] = ["leakyrelu"]
    assert_close(ours(node.model(), node.feeds), wanted)


@pytest.mark.parametrize(
    ("activation", "x", "y"),
    [("ThresholdedRelu", [0.5, 1, 2], [0, 1, 2]), ("Softplus", [-200, 100, 1000], [0, 100, 1000])],
)
def test_activations_where_the_stock_runtime_is_wrong(ours, activation, x, y):
    node = make_node("RNN", 1, 3, 1, 1, activations=[activation])
    node.arrays = {
        "X": np.float32(x).reshape(1, 3, 1),
        "W": np.float32([[[1]]]),
        "R": np.float32([[[0]]]),
    }
    np.testing.assert_allclose(ours(node.model(), node.feeds)[0].ravel(), y, atol=1e-30)


@pytest.mark.parametrize(("steps", "batch"), [(0, 1), (0, 3), (3, 0), (0, 0)])
@pytest.mark.parametrize("direction", ["forward", "bidirectional"])
@pytest.mark.parametrize("layout", [0, 1])
def test_empty_sequences_and_batches(steps, batch, direction, layout):
    node = make_node("LSTM", steps, batch, direction=direction, layout=layout)
    assert_close(InferenceSession(node.model()).run(None, node.feeds), expected(node))


@pytest.mark.parametrize("batch", [1, 2])
def test_padding_is_never_read(ours, batch):
    node = make_node("GRU", 4, batch)
    node.arrays["sequence_lens"] = np.full(batch, 2, np.int32)
    node.arrays["X"][2:] = np.nan
    assert_close(ours(node.model(), node.feeds), expected(node))


@pytest.mark.parametrize(("batch", "is_streamed"), [(3, True), (40, False)])
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("layout", [0, 1])
def test_little_work_runs_as_streams_and_more_as_a_layer(
    calls, batch, is_streamed, direction, layout
):
    node = make_node("LSTM", 4, batch, direction=direction, layout=layout)
    node.arrays["sequence_lens"] = np.resize(np.int32([3, 0, 4, 1]), batch)
    session = InferenceSession(node.model(), options(), device="cpu")
    assert_close(session.run(None, node.feeds), expected(node))
    assert [" stream " in line for line in calls()] == [is_streamed]


def test_nan_reaches_its_own_row_alone(ours):
    """The stock runtime's GRU and LSTM turn it into a number."""
    node = make_node("GRU")
    wanted = expected(node)[1]
    node.arrays["X"][0, 0, 0] = np.nan
    final = ours(node.model(), node.feeds)[1]
    assert np.isnan(final[:, 0]).all()
    assert_close([final[:, 1]], [wanted[:, 1]])


def test_another_device_takes_constant_and_run_time_weights(calls):
    node = make_node("GRU", direction="bidirectional")
    try:
        anyrnn.GRU(1, 1, device="opencl")
    except NotImplementedError as failure:
        pytest.skip(str(failure))
    for node.constants in (WEIGHTS, ()):
        session = InferenceSession(node.model(), options(), device="opencl")
        assert_close(session.run(None, node.feeds), expected(node))
        assert [line.startswith("anyrnn: opencl:0 gru") for line in calls()] == [True]


def test_constant_weights_are_packed_and_others_are_read_on_every_run(calls):
    node = make_node("LSTM")
    InferenceSession(node.model()).run(None, node.feeds)
    assert " frozen " in calls()[0]

    node.constants = ()
    del node.attributes["hidden_size"]
    session = InferenceSession(node.model())
    for sizes in [(3, 2, 3, 5), (3, 2, 3, 5), (1, 1, 4, 5), (2, 3, 4, 90), (1, 1, 200, 90)]:
        node.arrays = make_node("LSTM", *sizes).arrays
        for _ in range(2):
            assert_close(session.run(None, node.feeds), expected(node))
            node.arrays["R"] *= -0.5  # the same memory


def test_an_initializer_that_is_also_an_input_can_be_replaced(calls):
    node = make_node("GRU")
    feeds = node.feeds
    session = InferenceSession(
        model_of([node.proto()], node.arrays, node.outputs, node.initializers)
    )
    assert_close(session.run(None, feeds), expected(node))
    node.arrays["W"] = -node.arrays["W"]
    assert_close(session.run(None, feeds | {"W": node.arrays["W"]}), expected(node))
    assert len(calls()) == 2


def test_one_session_takes_any_steps_and_batch_and_keeps_no_state():
    node = make_node("LSTM")
    del node.arrays["initial_c"]
    session = InferenceSession(node.model())
    for steps, batch in [(1, 1), (70, 1), (2, 9), (1, 1), (3, 1)]:
        fresh = make_node("LSTM", steps, batch, seed=steps).feeds
        node.arrays |= {name: fresh[name] for name in node.feeds}
        assert_close(session.run(None, node.feeds), expected(node))


def test_one_value_may_be_several_inputs_and_outputs_may_go_unused(ours):
    node = make_node("LSTM", 1, 2, 5, 5)
    node.arrays["initial_h"] = node.arrays["initial_c"] = node.arrays["X"]
    proto = node.proto()
    proto.input[5] = proto.input[6] = "X"
    feeds = {"X": node.arrays["X"]}
    model = model_of([proto], feeds, ["Y_c"], node.initializers)
    assert_close(ours(model, feeds), expected(node)[2:])


def test_weights_in_a_file_of_their_own(ours, tmp_path):
    node = make_node("GRU", hidden=40)
    onnx.save(node.model(), tmp_path / "é m.onnx", save_as_external_data=True, size_threshold=0)
    assert_close(ours(tmp_path / "é m.onnx", node.feeds), expected(node))


@pytest.mark.parametrize("constants", [WEIGHTS, ()])
@pytest.mark.parametrize("choice", [True, False])
def test_nodes_in_both_branches_of_an_if(calls, constants, choice):
    """They have the same names, and their weights are the outer graph's."""
    nodes = {True: make_node("LSTM"), False: make_node("LSTM", direction="reverse")}
    node = nodes[choice]
    node.constants = constants
    then, otherwise = (graph_of([each.proto()], {}, each.outputs, {}) for each in nodes.values())
    chooser = helper.make_node("If", ["if"], list("yhc"), then_branch=then, else_branch=otherwise)
    feeds = node.feeds | {"if": np.array(choice)}
    session = InferenceSession(model_of([chooser], feeds, list("yhc"), node.initializers))
    assert_close(session.run(None, feeds), expected(node))
    assert [" frozen " in line for line in calls()] == [bool(constants)]


@pytest.mark.parametrize("control", ["Loop", "Scan"])
def test_a_node_in_a_loop(ours, control):
    node = make_node("GRU", batch=1)
    x, h = node.arrays["X"], node.arrays["initial_h"]
    if control == "Loop":
        counters = {"turn": np.array(0), "goes": np.array(True)}
        step = [node.proto(), helper.make_node("Identity", ["goes"], ["goes_on"])]
        body = graph_of(
            step, counters | {"initial_h": h}, ["goes_on", "Y_h", "Y"], node.initializers
        )
        for counter in body.input[:2]:
            counter.type.tensor_type.shape.SetInParent()
        feeds = {"turns": np.array(4), "yes": np.array(True), "h": h, "X": x}
        loop = helper.make_node("Loop", ["turns", "yes", "h"], ["last", "all"], body=body)
    else:
        body = graph_of([node.proto()], {"initial_h": h, "X": x}, ["Y_h", "Y"], node.initializers)
        feeds = {"h": h, "xs": np.stack([x, -x, x, 2 * x])}
        loop = helper.make_node("Scan", list(feeds), ["last", "all"], body=body, num_scan_inputs=1)
    model = model_of([loop], feeds, ["last", "all"], {})
    assert_close(ours(model, feeds, count=4), stock(model, feeds))


def test_a_node_in_a_function(ours):
    node = make_node("LSTM")
    names = list(node.arrays)
    model = model_of(
        [helper.make_node("Wrapped", names, node.outputs, domain="local")],
        node.feeds,
        node.outputs,
        node.initializers,
    )
    model.functions.append(
        helper.make_function(
            "local", "Wrapped", names, node.outputs, [node.proto()], list(model.opset_import)
        )
    )
    model.opset_import.append(helper.make_opsetid("local", 1))
    assert_close(ours(model, node.feeds), expected(node))


def test_many_nodes_that_share_their_weights(ours):
    node = make_node("GRU", 1, 1, 4, 4)
    chain = [
        helper.make_node("GRU", [f"h{k}", "W", "R", "B"], ["", f"h{k + 1}"], hidden_size=4)
        for k in range(300)
    ]
    feeds = {"h0": node.arrays["X"]}
    model = model_of(chain, feeds, ["h1", "h300"], node.initializers)
    assert_close(ours(model, feeds, count=300), stock(model, feeds))


@pytest.mark.filterwarnings("ignore")
def test_a_model_from_pytorch(ours, tmp_path):
    lstm = torch.nn.LSTM(6, 10, num_layers=2, bidirectional=True, batch_first=True)
    x = torch.randn(3, 7, 6)
    torch.onnx.export(lstm, (x,), tmp_path / "m.onnx", input_names=["x"], dynamo=False)
    y, states = lstm(x)
    wanted = [each.detach().numpy() for each in (y, *states)]
    assert_close(ours(tmp_path / "m.onnx", {"x": x.numpy()}, count=2), wanted)


@pytest.mark.parametrize(("pool", "planned"), [(1, 2), (2, 2), (5, 2), (2, 16), (0, 3)])
@pytest.mark.parametrize("sizes", [(6, 1, 300, 400), (12, 30, 64, 96)], ids=["team", "lanes"])
def test_the_runtime_may_have_more_or_fewer_threads_than_planned(pool, planned, sizes):
    node = make_node("LSTM", *sizes)
    session = InferenceSession(node.model(), options(pool), [(PROVIDER, {"threads": planned})])
    first = session.run(None, node.feeds)
    assert_close(first, stock(node.model(), node.feeds))
    for _ in range(10):
        np.testing.assert_equal(session.run(None, node.feeds), first)


@pytest.mark.parametrize(("spinning", "threads"), [("0", 1), ("1", 2)])
def test_a_brief_run_takes_only_threads_that_spin(calls, spinning, threads):
    if len(os.sched_getaffinity(0)) < threads:
        pytest.skip("the machine has one processor")
    node, given = make_node("LSTM", 1, 1, 128, 128, direction="bidirectional"), options(2)
    given.add_session_config_entry("session.intra_op.allow_spinning", spinning)
    session = InferenceSession(node.model(), given, device="cpu")
    assert_close(session.run(None, node.feeds), expected(node))
    assert f" threads={threads} " in calls()[0]


@pytest.mark.parametrize("constants", [WEIGHTS, ()])
@pytest.mark.parametrize("batch", [1, 24])
def test_threads_can_share_a_session(constants, batch):
    node = make_node("GRU", 20, batch, 64, 64)
    node.constants = constants
    session = InferenceSession(node.model(), options(2))
    feeds = [{name: array * (k / 8) for name, array in node.feeds.items()} for k in range(8)]
    alone = [session.run(None, each) for each in feeds]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda each: session.run(None, each), feeds * 10))
    np.testing.assert_equal(together, alone * 10)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"direction": "both"}, "direction is 'both', expected forward, reverse or bidirectional"),
        ({"clip": 0.0}, "clip is 0, expected more than 0"),
        ({"clip": np.nan}, "clip is nan"),
        ({"layout": 2}, "layout is 2, expected 0 or 1"),
        ({"hidden_size": 0}, "hidden_size is 0, expected 1 or more"),
        ({"hidden_size": 2**62}, f"hidden_size is {2**62}, expected 1 to 16777216"),
        ({"hidden_size": 6}, r"W has shape \[1, 15, 3\], expected \[1, 18, 3\]"),
        ({"activations": ["Tanh"] * 7}, "activations has 7 names, expected 2"),
        ({"activations": ["Tanh", "%s"]}, "activations has '%s', expected Sigmoid"),
        ({"activations": ["Tanh", "Elu"], "activation_alpha": [np.inf]}, "alpha inf"),
    ],
)
def test_a_wrong_attribute_is_named(attributes, message):
    node = make_node("GRU")
    node.attributes |= attributes
    with pytest.raises(Exception, match=f"GRU node 'rnn': .*{message}"):
        InferenceSession(node.model(), options())


@pytest.mark.parametrize(
    ("name", "wrong", "message"),
    [
        ("X", (3, 2), r"X has shape \[3, 2\], expected 3 dimensions"),
        ("X", (3, 2, 4), r"X has shape \[3, 2, 4\], expected \[3, 2, 3\]"),
        ("W", (), r"W has shape \[\], expected 3 dimensions"),
        ("W", (1, 20, 0), "the input is 0 wide"),
        ("R", (2, 20, 5), r"R has shape \[2, 20, 5\], expected \[1, 20, 5\]"),
        ("B", (1, 0), r"B has shape \[1, 0\], expected \[1, 40\]"),
        ("P", (15,), r"P has shape \[15\], expected \[1, 15\]"),
        ("initial_h", (2, 1, 5), r"initial_h has shape \[2, 1, 5\], expected \[1, 2, 5\]"),
        ("initial_c", (1, 2, 4), r"initial_c has shape \[1, 2, 4\], expected \[1, 2, 5\]"),
        ("sequence_lens", [1], r"sequence_lens has shape \[1\], expected \[2\]"),
        ("sequence_lens", [1, 4], r"sequence_lens\[1\] is 4, expected 0 to 3"),
        ("sequence_lens", [-1, 3], r"sequence_lens\[0\] is -1, expected 0 to 3"),
    ],
)
def test_a_wrong_input_is_named_and_the_session_goes_on(calls, name, wrong, message):
    node = make_node("LSTM")
    node.constants = () if name in WEIGHTS else WEIGHTS
    node.arrays["sequence_lens"] = np.int32([3, 1])
    session = InferenceSession(node.model(), options())
    array = np.int32(wrong) if name == "sequence_lens" else np.zeros(wrong, np.float32)
    with pytest.raises(InvalidArgument, match=f"LSTM node 'rnn': {message}"):
        session.run(None, node.feeds | {name: array})
    assert_close(session.run(None, node.feeds), expected(node))
    assert len(calls()) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"device": "tpu"}, "tpu"),
        ({"providers": [(PROVIDER, {"speed": 1})]}, "no option 'speed'"),
        ({"providers": [PROVIDER], "provider_options": [{"threads": "2x"}]}, "threads is '2x'"),
        ({"providers": STOCK, "provider_options": []}, "provider_options has 0 entries"),
        ({"providers": STOCK[0]}, "expected a list"),
    ],
)
def test_a_wrong_option_is_an_error_and_not_a_fallback(arguments, message):
    with pytest.raises((RuntimeError, ValueError), match=message):
        InferenceSession(make_node("RNN").model(), **arguments)


def test_the_options_and_other_sessions_are_left_alone(calls):
    node = make_node("RNN")
    model, shared = node.model().SerializeToString(), onnxruntime.SessionOptions()
    for providers in (None, STOCK):
        assert InferenceSession(model, shared, providers).get_providers() == [PROVIDER, *STOCK]
    for session in (onnxruntime.InferenceSession(model, given) for given in (shared, None)):
        assert PROVIDER not in session.get_providers()
        session.run(None, node.feeds)
    assert not calls()


def test_the_plug_in_works_without_our_python():
    """As a program in another language would use it; it is then unloaded."""
    script = f"""if True:
        import sys, numpy, onnxruntime as ort
        ort.register_execution_provider_library("any name", sys.argv[1])
        options = ort.SessionOptions()
        devices = [each for each in ort.get_ep_devices() if each.ep_name == "{PROVIDER}"]
        options.add_provider_for_devices(devices, {{}})
        session = ort.InferenceSession(sys.stdin.buffer.read(), options)
        print(session.run(["Y"], {{"X": numpy.ones((2, 3, 3))}})[0].sum())
        del session, options, devices
        ort.unregister_execution_provider_library("any name")"""
    node = make_node("GRU", dtype="float64", layout=1)
    node.arrays["X"] = np.ones((2, 3, 3))
    del node.arrays["initial_h"]
    printed = subprocess.check_output(
        [sys.executable, "-c", script, LIBRARY], input=node.model().SerializeToString()
    )
    assert float(printed) == pytest.approx(expected(node)[0].sum(), rel=1e-12)


def test_our_declarations_agree_with_the_headers():
    """The other tests hold them against the runtime itself."""
    headers = os.environ.get("ONNXRUNTIME_HEADERS")
    if not headers:
        pytest.skip("ONNXRUNTIME_HEADERS names no folder with onnxruntime_c_api.h; wheels lack it")
    source = Path(__file__).parents[1] / "onnxruntime_vendor.cc"
    subprocess.run(["c++", "-std=c++17", "-fsyntax-only", "-I", headers, source], check=True)
