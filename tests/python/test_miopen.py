"""libanyrnn_miopen trains beside torch.nn. tests/miopen has the rest of its tests."""

import ctypes
import functools
import re
import subprocess
import sys
from ctypes import byref, c_int, c_size_t, c_void_p
from pathlib import Path

import pytest
import torch
from torch.nn.utils.rnn import pack_padded_sequence

import anyrnn
from compare import TOLERANCES, assert_near

PACKAGE = Path(anyrnn.__file__).parent
SUFFIX = {"win32": "dll", "darwin": "dylib"}.get(sys.platform, "so")
LIBRARY = PACKAGE / f"libanyrnn_miopen.{SUFFIX}"

# MIOpen's mode, and its ID for each of PyTorch's gates
MODES = {
    "RNN_RELU": (0, [0]),
    "RNN_TANH": (1, [0]),
    "LSTM": (2, [0, 1, 3, 2]),
    "GRU": (3, [1, 0, 2]),
}


@pytest.fixture(autouse=True)
def one_torch_thread():
    """On a busy machine, PyTorch's threads wait for each other far longer than these cases take."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@functools.cache
def library():
    return ctypes.CDLL(str(LIBRARY))


def call(name, *arguments):
    plain = [c_void_p(each.data_ptr()) if torch.is_tensor(each) else each for each in arguments]
    assert getattr(library(), f"miopen{name}")(*plain) == 0


class Miopen:
    """The twin of a torch.nn layer, for batches shaped like `packed`."""

    def __init__(self, module, packed, dtype):
        self.module, self.dtype, self.created = module, dtype, []
        self.type = {torch.float16: 0, torch.float32: 1}[dtype]
        self.handle, self.rnn = self.create(""), self.create("RNNDescriptor")
        mode, self.ids = MODES[module.mode]
        sizes = module.hidden_size, module.num_layers
        modes = 0, module.bidirectional, mode, module.bias, 0
        call("SetRNNDescriptor", self.rnn, *sizes, *modes, self.type)

        rows, directions = packed.batch_sizes.tolist(), 1 + module.bidirectional
        self.y_shape = sum(rows), directions * module.hidden_size
        self.x, self.y = (
            (c_void_p * len(rows))(*(self.describe(count, width) for count in rows))
            for width in (module.input_size, self.y_shape[1])
        )
        self.first = c_void_p(self.x[0])
        self.state = self.describe(directions * module.num_layers, rows[0], module.hidden_size)
        self.head = self.handle, self.rnn, len(rows)
        self.workspace = self.allocate("GetRNNWorkspaceSize")
        self.reserve = self.allocate("GetRNNTrainingReserveSize")

        size, self.w_desc = c_size_t(), self.create("TensorDescriptor")
        call("GetRNNParamsSize", self.handle, self.rnn, self.first, byref(size), self.type)
        call("GetRNNParamsDescriptor", self.handle, self.rnn, self.first, self.w_desc, self.type)
        self.w = torch.full([size.value // dtype.itemsize], torch.nan, dtype=dtype)
        self.copy_gates("Set", self.w, {k: p.to(dtype) for k, p in module.named_parameters()})

    def create(self, kind):
        made = c_void_p()
        call(f"Create{kind}", byref(made))
        self.created.append((kind, made))
        return made

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for kind, made in self.created:
            call(f"Destroy{kind}", made)

    def describe(self, *sizes):
        made = self.create("TensorDescriptor")
        call("SetTensorDescriptor", made, self.type, len(sizes), (c_int * len(sizes))(*sizes), None)
        return made

    def allocate(self, query):
        size = c_size_t()
        call(query, *self.head, self.x, byref(size))
        return torch.empty(size.value, dtype=torch.uint8), size

    def copy_gates(self, verb, w, named):
        for name, parameter in named.items():
            kind, source, depth, *reverse = name.split("_")
            layer = int(depth[1:]) * (1 + self.module.bidirectional) + len(reverse)
            function = f"{verb}RNNLayer{'Bias' if kind == 'bias' else 'Param'}"
            for gate, values in zip(self.ids, parameter.chunk(len(self.ids)), strict=True):
                which = gate + len(self.ids) * (source == "hh")
                head = self.handle, self.rnn, layer, self.first, self.w_desc, w
                call(function, *head, which, self.describe(*values.shape), values)

    def read(self, w):
        named = {
            k: torch.empty_like(p, dtype=self.dtype) for k, p in self.module.named_parameters()
        }
        self.copy_gates("Get", w, named)
        return list(named.values())

    def states(self, h, c):
        return self.state, h, self.state, c

    def forward(self, x, state, kind="Training"):
        y, final = torch.empty(self.y_shape, dtype=self.dtype), torch.empty_like(state)
        given = self.x, x, *self.states(*state), self.w_desc, self.w
        spaces = *self.workspace, *(self.reserve if kind == "Training" else ())
        call(f"RNNForward{kind}", *self.head, *given, self.y, y, *self.states(*final), *spaces)
        return y, final

    def backward(self, x, state, y, dy, d_final):
        dx, d_state, dw = map(torch.empty_like, (x, state, self.w))
        spaces = *self.workspace, *self.reserve
        given = self.y, y, self.y, dy, *self.states(*d_final), self.w_desc, self.w
        results = self.x, dx, *self.states(*d_state)
        call("RNNBackwardData", *self.head, *given, *self.states(*state), *results, *spaces)
        given = self.x, x, self.state, state[0], self.y, y
        call("RNNBackwardWeights", *self.head, *given, self.w_desc, dw, *spaces)
        return dx, d_state, dw


def problem(mode, dtype, **options):
    """In float64, with values that `dtype` holds."""
    kind, _, nonlinearity = mode.partition("_")
    options |= {"nonlinearity": nonlinearity.lower()} if nonlinearity else {}
    module = getattr(torch.nn, kind)(6, 10, **options).to(dtype).double()
    packed = pack_padded_sequence(torch.randn(7, 4, 6).to(dtype).double(), [7, 5, 5, 1])
    state = torch.randn(2, module.num_layers * (1 + module.bidirectional), 4, 10).to(dtype).double()
    packed.data.requires_grad_()
    return module, packed, state.requires_grad_()


def stock_forward(module, packed, state):
    y, final = module(packed, tuple(state) if module.mode == "LSTM" else state[0])
    return y.data, torch.stack(final) if module.mode == "LSTM" else final[None]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize("options", [{"bias": False}, {"num_layers": 3, "bidirectional": True}])
@pytest.mark.parametrize("mode", MODES)
def test_outputs_and_gradients_match_pytorch(mode, options, dtype):
    module, packed, state = problem(mode, dtype, **options)
    expected_y, expected_final = stock_forward(module, packed, state)
    dy, d_final = torch.randn_like(expected_y).to(dtype), torch.randn_like(state).to(dtype)
    used = len(expected_final)
    loss = (expected_y * dy).sum() + (expected_final * d_final[:used]).sum()
    expected = torch.autograd.grad(loss, [packed.data, state, *module.parameters()])

    outputs, gradients = TOLERANCES[dtype]
    given = packed.data.to(dtype), state.to(dtype)
    with Miopen(module, packed, dtype) as miopen:
        for kind in ("Inference", "Training"):
            y, final = miopen.forward(*given, kind)
            assert_near(y, expected_y, outputs)
            assert_near(final[:used], expected_final, outputs)
        dx, d_state, dw = miopen.backward(*given, y, dy, d_final)
        assert_near(dx, expected[0], gradients)
        assert_near(d_state[:used], expected[1][:used], gradients)
        for ours, theirs in zip(miopen.read(dw), expected[2:], strict=True):
            assert_near(ours, theirs, gradients)


@pytest.mark.parametrize("mode", ["LSTM", "GRU"])
def test_training_follows_pytorch_step_for_step(mode):
    module, packed, state = problem(mode, torch.float32, num_layers=2, bidirectional=True)
    target, rate = torch.tanh(packed.data.detach()[:, :1].float() + torch.randn(20)), 10.0
    given = packed.data.float(), state.float()
    with Miopen(module, packed, torch.float32) as miopen:
        losses = []
        for _ in range(40):
            loss = (stock_forward(module, packed, state)[0] - target).square().mean()
            steps = torch.autograd.grad(loss, list(module.parameters()))
            for parameter, step in zip(module.parameters(), steps, strict=True):
                parameter.data -= rate * step
            y, final = miopen.forward(*given)
            dy = 2 * (y - target) / y.numel()
            miopen.w -= rate * miopen.backward(*given, y, dy, torch.zeros_like(final))[2]
            losses.append((y - target).square().mean().item())
            assert losses[-1] == pytest.approx(loss.item(), rel=1e-4)
        assert losses[-1] < losses[0] / 4
        for ours, theirs in zip(miopen.read(miopen.w), module.parameters(), strict=True):
            assert_near(ours, theirs, 1e-4)


def test_a_training_step_runs_forward_once(capfd, monkeypatch):
    monkeypatch.setenv("ANYRNN_LOG", "1")
    module, packed, state = problem("GRU", torch.float32)
    given = packed.data.float(), state.float()
    with Miopen(module, packed, torch.float32) as a, Miopen(module, packed, torch.float32) as b:
        results = [each.forward(*given) for each in (a, b)]
        for each, (y, final) in zip((a, b), results, strict=True):
            each.backward(*given, y, y, final)
    calls = capfd.readouterr().err.splitlines()
    assert [" forward " in line for line in calls] == [True, True, False, False]


@pytest.mark.skipif(sys.platform != "linux", reason="it reads an ELF file")
def test_the_exports_are_the_header_s_functions():
    listed = subprocess.check_output(["nm", "-D", "--defined-only", LIBRARY], text=True)
    declared = re.findall(r"(miopen\w+)\(", (PACKAGE / "include/miopen/miopen.h").read_text())
    assert "miopenRNNForwardTraining" in declared
    assert sorted(line.split()[-1] for line in listed.splitlines()) == sorted(declared)
