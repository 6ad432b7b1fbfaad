"""CUDA tensors: devices, types, memory and sizes."""

import contextlib
import copy
import gc

import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence

import anyrnn.torch as ours
import cells
from compare import TOLERANCES, assert_near, assert_same
from loops import loop, random_controls
from models import (
    BATCH,
    STEPS,
    WIDTH,
    BuiltIn,
    Normed,
    Traced,
    all_equal,
    assert_right,
    both_kinds,
    exact,
    on_gpu,
    step,
)

pytestmark = pytest.mark.usefixtures("gpu")
HALVES = [torch.float16, torch.bfloat16]


@both_kinds
@pytest.mark.parametrize(
    "place",
    [torch.Tensor.tolist, torch.Tensor.cpu, torch.Tensor.pin_memory, torch.Tensor.cuda],
    ids=["list", "host", "pinned", "device"],
)
def test_lengths_masks_and_resets_from_anywhere(kind, place):
    (model, x), controls = on_gpu(kind), random_controls(STEPS, BATCH)
    y = model(x, **{name: place(each) for name, each in controls.items()})
    assert_right(y, model, x, **controls)


@both_kinds
def test_lengths_on_the_gpu_are_clamped_and_others_are_checked(kind):
    (model, x), lengths = on_gpu(kind), torch.tensor([-3, 2**40, STEPS + 1, 0, 4, STEPS])
    assert_right(model(x, lengths.cuda()), model, x, lengths=lengths.clamp(0, STEPS))
    with pytest.raises(ValueError, match=r"lengths\[0\] is -3"):
        model(x, lengths)


@both_kinds
def test_mixed_devices_are_named(kind):
    model, x = on_gpu(kind)
    state = (torch.zeros(4, BATCH, 32),) * 2 if kind is BuiltIn else (torch.zeros(BATCH, 32),) * 2
    on_host = kind(32).eval()
    for call in (
        lambda: model(x.cpu()),
        lambda: model.layer(x, state),
        lambda: on_host(x),
        lambda: on_host(x.cpu(), torch.ones(BATCH, dtype=torch.int64).cuda()),
        lambda: on_host(x.cpu(), mask=torch.ones(STEPS, BATCH).cuda()),
    ):
        with pytest.raises(RuntimeError, match=r"cpu.*cuda|cuda.*cpu"):
            call()


@both_kinds
def test_moving_a_model_that_has_run(kind):
    model, x = on_gpu(kind)
    for device in ("cuda", "cpu", "cuda"):
        moved = x.detach().to(device).requires_grad_()
        y = model.to(device)(moved)
        assert y.device == moved.device
        assert_right(y, model, moved)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
@both_kinds
def test_a_gpu_that_is_not_the_current_one(kind):
    model, x = on_gpu(kind)
    other = x.detach().to("cuda:1").requires_grad_()
    assert_right(model.to("cuda:1")(other), model, other)
    assert torch.cuda.current_device() == 0
    with pytest.raises(RuntimeError, match=r"cuda:\d.*cuda:\d"):
        model(x)


def test_a_frozen_layer_follows_moves_and_loading():
    stock, x = nn.GRU(WIDTH, 32).double(), torch.randn(STEPS, BATCH, WIDTH).double()
    layer = ours.convert(copy.deepcopy(stock)).freeze()
    for device in ("cpu", "cuda", "cpu", "cuda"):
        assert_same(layer.to(device)(x.to(device)), stock(x), [])
    layer.weight_hh_l0.data.zero_()
    assert_same(copy.deepcopy(layer)(x.cuda()), stock(x), [])
    stock.reset_parameters()
    layer.load_state_dict(stock.state_dict())
    assert_same(layer(x.cuda()), stock(x), [])


def test_weights_that_cudnn_has_flattened():
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        stock = nn.LSTM(5, 19, 2, bidirectional=True, dtype=torch.float64).cuda()
        layer = ours.convert(stock)
        layer.flatten_parameters()
        x = torch.randn(6, 4, 5).double().cuda().requires_grad_()
        packed = [pack_padded_sequence(x, [2, 6, 1, 4], enforce_sorted=False) for _ in range(2)]
        assert_same(layer(packed[0]), stock(packed[1]), [x, *stock.parameters()])
        assert_same(ours.revert(layer)(x), stock(x), [x])


def test_a_cell_with_cudnns_operations_and_cpu_scalars():
    def cell_step(m, x, h):
        z = m.rms(m.norm(x) + h[:, [1, 0, 2]]) * torch.tensor(0.5) * m.scale + x.new_ones(3)
        z[:, 0] = 2
        return z, z.tanh()

    cell = cells.Lambda(cell_step, norm=nn.BatchNorm1d(3), rms=nn.RMSNorm(3)).cuda().eval()
    cell.scale = nn.Parameter(torch.tensor(1.5))
    xs, h = torch.randn(5, 4, 3).cuda().requires_grad_(), torch.randn(4, 3).cuda()
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        results = ours.Recurrent(cell)(xs, h)
    with torch.device("cuda"):
        expected = loop(cell, xs, h)
    assert_same(results, expected, [xs, *cell.parameters()])


@both_kinds
@pytest.mark.parametrize("dtype", HALVES)
def test_half_types(kind, dtype):
    model, x = on_gpu(kind, 64, dtype)
    y = model(x)
    assert y.dtype == dtype
    assert_right(y, model, x)


@pytest.mark.parametrize("dtype", HALVES)
def test_autocast_computes_in_its_type_and_keeps_the_parameters(dtype):
    model, x = on_gpu(BuiltIn, 64)
    with torch.autocast("cuda", dtype):
        y, *gradients = step(model, x)
        frozen = copy.deepcopy(model.layer).freeze()(x)[0]
    assert y.dtype == frozen.dtype == dtype
    assert all(each.dtype == torch.float32 for each in gradients)
    assert_near(frozen, y, TOLERANCES[dtype][0])
    narrow = step(model.to(dtype), x.detach().to(dtype).requires_grad_())
    assert all_equal([y, *(each.to(dtype) for each in gradients)], narrow)


def test_autocast_for_the_cpu_leaves_the_gpu_alone():
    model, x = on_gpu(BuiltIn)
    with torch.autocast("cpu"):
        y = model(x)
    assert torch.equal(y, model(x))


@contextlib.contextmanager
def tf32_allowed(setting):
    setting.allow_tf32 = True
    try:
        yield
    finally:
        setting.allow_tf32 = False


@both_kinds
def test_tf32_follows_the_setting_of_what_we_replace(kind):
    model, x = on_gpu(kind, 256, batch=64)
    settings = [torch.backends.cudnn, torch.backends.cuda.matmul]
    own, other = settings if kind is BuiltIn else settings[::-1]
    strict = model(x)
    assert_right(strict, model, x)
    with tf32_allowed(other):
        assert torch.equal(model(x), strict)
    with tf32_allowed(own):
        rounded = model(x)
    assert not torch.equal(rounded, strict)
    assert_near(rounded, strict, TOLERANCES[torch.float16][0])  # TF32 has as many digits
    assert torch.equal(model(x), strict)


@pytest.mark.parametrize("kind", [BuiltIn, Traced, Normed])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_same_seed_gives_the_same_bits(kind, dtype):
    model, x = on_gpu(kind, 256, dtype, batch=70)
    lengths, results = torch.randint(STEPS + 1, (70,)), []
    for _ in range(4):
        torch.manual_seed(1)
        results.append(step(model.train(), x, lengths))
    assert all(all_equal(each, results[0]) for each in results[1:])


@pytest.mark.parametrize("kind", [BuiltIn, Normed])
@pytest.mark.parametrize("hidden", [32, 256, 1024])
def test_nan_stays_in_its_row(kind, hidden):
    model, x = on_gpu(kind, hidden)
    clean = step(model, x)
    with torch.no_grad():
        x[3, 0] = torch.nan
        x.view(torch.int32)[3, 1] = -1  # the NaN with every bit set
    y, gradient, *_ = step(model, x)
    assert y[3:, :2].isnan().all()
    assert all_equal([y[:, 2:], gradient[:, 2:]], [each[:, 2:] for each in clean[:2]])


def allocated():
    gc.collect()
    return torch.cuda.memory_allocated()


@pytest.fixture
def backward_in_this_thread():
    """Autograd's own thread lets go of its tensors only after the call has returned."""
    with torch.autograd.set_multithreading_enabled(False):
        yield


@both_kinds
def test_memory_comes_from_torch_and_goes_back(kind, backward_in_this_thread):
    model, x = on_gpu(kind, 128, batch=64)
    step(model, x)
    before = allocated()
    with torch.no_grad():
        y = model(x)
    assert torch.cuda.memory_allocated() == before + y.nbytes
    y = model(x)
    assert torch.cuda.memory_allocated() >= before + 2 * y.nbytes  # the tape
    torch.autograd.grad(y.sum(), x)
    assert torch.cuda.memory_allocated() == before + y.nbytes
    y = model(x)
    del y
    assert torch.cuda.memory_allocated() == before


def test_running_out_of_memory_raises_torchs_error_and_leaks_nothing():
    layer, x = ours.LSTM(8, 256).cuda(), torch.randn(256, 256, 8).cuda()
    expected = layer(x)[0].detach()
    before = allocated()
    torch.cuda.empty_cache()
    room = torch.cuda.memory_reserved() + 1.5 * expected.nbytes  # for the output, not the tape
    torch.cuda.set_per_process_memory_fraction(room / torch.cuda.mem_get_info()[1])
    try:
        with pytest.raises(torch.cuda.OutOfMemoryError) as caught:
            layer(x)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert caught.traceback[-1].name == "_allocate"
    del caught
    assert allocated() == before
    assert torch.equal(layer(x)[0], expected)


@pytest.fixture
def much_memory(gpu):
    torch.cuda.empty_cache()
    if torch.cuda.mem_get_info()[0] < 56 << 30:
        pytest.skip("needs 56 GiB of free GPU memory")
    yield
    torch.cuda.empty_cache()


def test_past_2_to_the_31_elements(much_memory):
    layer = ours.RNN(64, 64).to("cuda", torch.float16)
    x = torch.randn(130, 1 << 18, 64, device="cuda", dtype=torch.float16, requires_grad=True)
    assert x.numel() > 2**31
    rows = slice(None, None, ((1 << 18) - 1) // 3)  # the first, the last and two between
    twin, wide = exact(layer, x[:, rows])
    results = layer(x)[0][:, rows], twin(wide)[0]
    assert_near(*results, TOLERANCES[torch.float16][0])
    weights = torch.randn(wide.shape).half()
    found = torch.autograd.grad(results[0], [x, *layer.parameters()], weights.cuda())
    expected = torch.autograd.grad(results[1], [wide, *twin.parameters()], weights.double())
    for gradients in zip([found[0][:, rows], *found[1:]], expected, strict=True):
        assert_near(*gradients, TOLERANCES[torch.float16][1])
