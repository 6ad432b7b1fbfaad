"""CUDA graphs, streams and threads."""

import concurrent.futures
import gc

import pytest
import torch
from torch.nn.utils.rnn import pack_padded_sequence

import anyrnn.torch as ours
from compare import TOLERANCES, assert_near, assert_same
from loops import random_controls
from models import (
    BATCH,
    STEPS,
    WIDTH,
    BuiltIn,
    Normed,
    all_equal,
    assert_right,
    both_kinds,
    exact,
    on_gpu,
    step,
)

pytestmark = pytest.mark.usefixtures("gpu")


def keep_the_stream_busy():
    """For seconds. Returns an event that marks the end."""
    torch.cuda._sleep(4_000_000_000)
    return torch.cuda.current_stream().record_event()


def side_stream():
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    return stream


def captured(function):
    """A graph of the function, and the results that its replays write."""
    with torch.cuda.stream(side_stream()):
        function()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = function()
    return graph, results


def assert_step_is_right(results, model, x, **controls):
    y, *gradients = step(*exact(model, x), **controls)
    assert_near(results[0], y, TOLERANCES[x.dtype][0])
    for found, expected in zip(results[1:], gradients, strict=True):
        assert_near(found, expected, TOLERANCES[x.dtype][1])


@both_kinds
@pytest.mark.parametrize("hidden", [32, 512])
def test_replays_see_new_inputs_weights_lengths_and_masks(kind, hidden):
    model, x = on_gpu(kind, hidden)
    static = {name: each.cuda() for name, each in random_controls(STEPS, BATCH).items()}
    graph, results = captured(lambda: step(model, x, **static))
    for _ in range(3):
        controls = random_controls(STEPS, BATCH)
        with torch.no_grad():
            x.normal_()
            for each in model.parameters():
                each.mul_(0.9)
            for name, each in controls.items():
                static[name].copy_(each)
        graph.replay()
        assert_step_is_right(results, model, x, **controls)


@both_kinds
def test_lengths_on_the_cpu_are_fixed_by_the_capture(kind):
    (model, x), lengths = on_gpu(kind), [0, 9, 3, 1, 9, 4]
    given = torch.tensor(lengths)
    graph, results = captured(lambda: step(model, x, given))
    given.zero_()
    model(x, [1] * BATCH)
    graph.replay()
    assert_step_is_right(results, model, x, lengths=lengths)


@both_kinds
def test_each_replay_draws_anew_and_follows_the_seed(kind):
    model, x = on_gpu(kind)
    graph, results = captured(lambda: step(model.train(), x))
    torch.manual_seed(1)
    first, second = step(model, x), step(model, x)
    assert not torch.equal(first[0], second[0])
    torch.manual_seed(1)
    for expected in (first, second):
        graph.replay()
        assert all_equal(results, expected)


@both_kinds
def test_make_graphed_callables(kind):
    model, x = on_gpu(kind)
    twin = exact(model, x)[0]
    graphed = torch.cuda.make_graphed_callables(model, (x, torch.full([BATCH], STEPS).cuda()))
    for _ in range(2):
        lengths, x = torch.randint(STEPS + 1, (BATCH,)), torch.randn_like(x).requires_grad_()
        wide = x.detach().to("cpu", torch.float64).requires_grad_()
        sources = [x, *model.parameters()], [wide, *twin.parameters()]
        assert_same(graphed(x, lengths.cuda()), twin(wide, lengths), *sources)


def test_a_graph_outlives_the_frozen_layer_that_it_ran():
    layers, x = [ours.GRU(WIDTH, 32).cuda().freeze()], torch.randn(STEPS, BATCH, WIDTH).cuda()
    expected = layers[0](x)[0]
    graph, y = captured(lambda: layers[0](x)[0])
    layers.clear()
    gc.collect()
    ours.GRU(WIDTH, 32).cuda().freeze()(x)
    graph.replay()
    assert torch.equal(y, expected)


def test_a_layer_can_be_collected_during_a_capture():
    model, x = on_gpu(BuiltIn)
    layers = [ours.GRU(WIDTH, 32).cuda().freeze() for _ in range(2)]
    assert all(each(x.detach())[0].any() for each in layers)

    def function():
        layers.pop()
        gc.collect()
        return step(model, x)

    graph, results = captured(function)
    graph.replay()
    assert_step_is_right(results, model, x)


@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
def test_a_mask_on_the_cpu_is_refused_in_a_capture():
    model, x = on_gpu(BuiltIn)
    with pytest.raises(RuntimeError, match="mask is on cpu, expected cuda:0 while"):
        captured(lambda: step(model, x, mask=torch.ones(STEPS, BATCH)))


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@both_kinds
def test_compile_with_its_own_cuda_graphs(kind):
    torch.compiler.reset()
    model, x = on_gpu(kind)
    compiled = torch.compile(model, fullgraph=True, mode="reduce-overhead")
    for _ in range(4):  # it warms up, records, then replays
        torch.compiler.cudagraph_mark_step_begin()
        x = torch.randn_like(x).requires_grad_()
        assert_right(compiled(x), model, x)


def assert_never_waits(function):
    torch.manual_seed(1)
    expected = function()  # compiles, and fills PyTorch's caches of memory
    function()
    torch.cuda.synchronize()
    torch.manual_seed(1)
    busy = keep_the_stream_busy()
    torch.cuda.set_sync_debug_mode("error")
    try:
        results = function()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert not busy.query()
    assert all_equal(results, expected)


@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
@both_kinds
def test_no_call_waits_for_the_gpu(kind):
    (model, x), controls = on_gpu(kind), random_controls(STEPS, BATCH)
    on_device = {name: each.cuda() for name, each in controls.items()}
    model.train()
    assert_never_waits(lambda: step(model, x, **controls) + step(model, x, **on_device))


@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
def test_packed_frozen_and_autocast_calls_do_not_wait_either():
    layer, frozen = ours.GRU(WIDTH, 32).cuda(), ours.GRU(WIDTH, 32).cuda().freeze()
    x = torch.randn(STEPS, BATCH, WIDTH).cuda()
    packed = pack_padded_sequence(x, [2, 9, 3, 1, 9, 4], enforce_sorted=False)

    def function():
        with torch.autocast("cuda"):
            y, h = layer(packed)
        gradients = torch.autograd.grad(y.data.sum() + h.sum(), list(layer.parameters()))
        return [h.detach(), *gradients, frozen(packed)[1]]

    assert_never_waits(function)


@both_kinds
def test_work_goes_to_the_current_stream(kind):
    model, x = on_gpu(kind)
    expected, late = step(model, x), torch.zeros_like(x).requires_grad_()
    with torch.cuda.stream(side_stream()):
        step(model, late)
        keep_the_stream_busy()
        late.detach().copy_(x.detach())
        results = step(model, late)
    torch.cuda.synchronize()
    assert all_equal(results, expected)


@pytest.mark.parametrize("kind", [BuiltIn, Normed])
@pytest.mark.parametrize("hidden", [256, 1024])
def test_two_streams_beside_other_work(kind, hidden):
    model, x = on_gpu(kind, hidden, batch=16)
    inputs = [x, torch.randn_like(x).requires_grad_()]
    expected = [step(model, each) for each in inputs]
    assert_step_is_right(expected[0], model, x)
    streams, matrix, results = [side_stream(), side_stream()], x.new_ones(2048, 2048), []
    for _ in range(8):
        for stream, each in zip(streams, inputs, strict=True):
            matrix @ matrix
            with torch.cuda.stream(stream):
                results.append(step(model, each))
    torch.cuda.synchronize()
    assert all(all_equal(each, expected[i % 2]) for i, each in enumerate(results))


@both_kinds
def test_threads_share_a_layer(kind):
    model, x = on_gpu(kind, 256)
    inputs = [torch.randn_like(x).requires_grad_() for _ in range(4)]
    expected = [step(model, each) for each in inputs]

    def work(x):
        with torch.cuda.stream(side_stream()):
            return [step(model, x) for _ in range(10)]

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        results = list(pool.map(work, inputs))
    torch.cuda.synchronize()
    assert all(all_equal(each, expected[i]) for i in range(4) for each in results[i])
