"""The layers among PyTorch's other features. Each test runs on a built-in cell and a traced one."""

import collections
import copy
import io
import pickle

import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations, parametrize
from torch.utils.checkpoint import checkpoint

import anyrnn.torch as ours
from anyrnn.torch import _autograd
from cells import Lambda
from compare import assert_near, assert_same, randn
from loops import loop

State = collections.namedtuple("State", "h")
pytestmark = pytest.mark.usefixtures("device")


class Cell(nn.LSTMCell):
    def forward(self, x, state):
        h, c = super().forward(x, state)
        return h, (h, c)


class Model(nn.Module):
    """`ours` and `stock` share their parameters."""

    def __init__(self, traced, prepare=None):
        super().__init__()
        self.traced = traced
        self.stock = (Cell if traced else nn.LSTM)(3, 4, dtype=torch.float64)
        if prepare:
            prepare(self.stock, "weight_hh" if traced else "weight_hh_l0")
        self.ours = ours.Recurrent(self.stock) if traced else ours.convert(self.stock)

    def state(self, x):
        return (x.new_zeros(x.size(1), 4), x.new_zeros(x.size(1), 4)) if self.traced else None

    def forward(self, x, lengths=None):
        return self.ours(x, self.state(x), lengths=lengths)[0]

    def expected(self, x):
        return loop(self.stock, x, self.state(x))[0] if self.traced else self.stock(x)[0]


@pytest.fixture(params=[False, True], ids=["built-in", "traced"])
def traced(request):
    return request.param


@pytest.fixture
def model(traced, device):
    return Model(traced)


@pytest.fixture
def x(device):
    return randn(5, 2, 3)


def test_backward_in_eval_mode(model, x):
    assert_same(model.eval()(x), model.expected(x), [x, *model.parameters()])


def test_backward_twice_and_after_other_calls(model, x):
    loss = model(x).sum()
    model(x * 2).sum().backward()
    first, second = (torch.autograd.grad(loss, x, retain_graph=keep)[0] for keep in (True, False))
    assert torch.equal(first, second)
    assert_near(first, torch.autograd.grad(model.expected(x).sum(), x)[0], 1e-11)
    with pytest.raises(RuntimeError, match="second time"):
        loss.backward()


def test_the_tape_is_freed_by_backward(model, x):
    before = len(_autograd._recordings)
    y = model(x)
    assert len(_autograd._recordings) == before + 1
    y.sum().backward()
    assert len(_autograd._recordings) == before


def test_changing_the_output_is_fine_but_changing_the_input_is_caught(model, x):
    assert_same(model(x).mul_(2), model.expected(x) * 2, [x])
    changed = x.clone()
    y = model(changed)
    changed += 1
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        y.sum().backward()


def test_gradgradcheck(model, x):
    names, values = zip(*model.ours.named_parameters(), strict=True)

    def function(x, *values):
        parameters = dict(zip(names, values, strict=True))
        return torch.func.functional_call(
            model.ours, parameters, (x, model.state(x)), {"lengths": [5, 2]}
        )[0]

    arguments = [each.detach().clone().requires_grad_() for each in (x, *values)]
    assert torch.autograd.gradcheck(function, arguments, fast_mode=True)
    assert torch.autograd.gradgradcheck(function, arguments, fast_mode=True)


@pytest.mark.parametrize("order", [1, 2])
def test_gradient_penalty(model, x, order):
    def penalty(y):
        for _ in range(order):
            (y,) = torch.autograd.grad(y.square().sum(), x, create_graph=True)
        return (y.norm() - 1) ** 2

    assert_same(penalty(model(x)), penalty(model.expected(x)), [x, *model.parameters()])


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing(model, x, reentrant):
    checkpoint(model, x, use_reentrant=reentrant).sum().backward()
    assert_near(x.grad, torch.autograd.grad(model.expected(x).sum(), x)[0], 1e-11)


def test_hooks_that_copy_saved_tensors(model, x):
    with torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda each: each):
        y = model(x)
    assert_same(y, model.expected(x), [x])


def test_inference_mode(traced, x):
    with torch.inference_mode():
        model = Model(traced)
        assert_same(model(x), model.expected(x), [])


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_compile_as_one_graph(model, backend):
    torch.compiler.reset()
    compiled = torch.compile(model, fullgraph=True, backend=backend)
    for steps, batch in [(5, 2), (7, 3), (4, 6)]:
        x = randn(steps, batch, 3)
        assert_same(compiled(x), model.expected(x), [x, *model.parameters()])
    lengths = torch.tensor([0, 1, 2, 3, 4, 4])
    with torch.no_grad():
        assert torch.equal(compiled(x, lengths), model(x, lengths))


def test_compile_with_dropout_and_a_computed_weight(traced, x):
    torch.compiler.reset()
    model = Model(traced, parametrizations.weight_norm)
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    assert_same(compiled(x), model.expected(x), [x, *model.parameters()])
    layer = ours.GRU(3, 4, 2, dropout=0.5, recurrent_dropout=0.5).double()
    results = []
    for each in (layer, torch.compile(layer, fullgraph=True, backend="aot_eager")):
        torch.manual_seed(1)
        results.append(each(x))
    assert_same(*results, [x])


def test_compile_two_cells_with_constants_and_noise():
    outside = torch.randn(3).double()

    def step(m, x, state):
        scale, shift = torch.tensor([1.0, 2, 3], device=x.device), torch.arange(3, device=x.device)
        h = torch.tanh(x * scale + state[0] @ m.w + outside + shift)
        return nn.functional.dropout(h, 0.5), State(h)

    layers = [ours.Recurrent(Lambda(step, w=torch.randn(3, 3).double())) for _ in range(2)]

    def function(x):
        for layer in layers:
            x, _ = layer(x, State(torch.zeros_like(x[0])))
        return x

    torch.compiler.reset()
    x, results = randn(5, 2, 3), []
    for each in (torch.compile(function, fullgraph=True, backend="aot_eager"), function):
        torch.manual_seed(1)
        results.append(each(x))
    assert_same(*results, [x, *(layer.cell.w for layer in layers)])


def test_a_compiled_cell_follows_the_training_mode():
    torch.compiler.reset()
    layer = ours.Recurrent(Lambda(lambda m, x, h: (m.drop(x), h), drop=nn.Dropout(1.0)))
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    for training in (True, False, True):
        layer.train(training)
        assert compiled(torch.ones(2, 3, 4), torch.ones(3, 1))[0].max() == (not training)


def test_autocast(model, x, device):
    expected = model.expected(x)
    expected_gradient = torch.autograd.grad(expected.sum(), x)[0]
    model.float()
    with torch.autocast(device, dtype=torch.bfloat16):
        y = model(x.float() @ torch.eye(3))
    y.sum().backward()
    assert y.dtype == (torch.float32 if model.traced else torch.bfloat16)
    assert_near(y, expected, 2e-2)
    assert_near(x.grad, expected_gradient, 5e-2)
    assert all(each.grad.dtype == torch.float32 for each in model.parameters())


def symmetric_blocks(module, name):
    class Symmetric(nn.Module):
        def forward(self, weight):
            blocks = weight.view(4, 4, 4)
            return (blocks.triu() + blocks.triu(1).mT).flatten(0, 1)

    parametrize.register_parametrization(module, name, Symmetric())


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    "prepare", [parametrizations.weight_norm, nn.utils.weight_norm, symmetric_blocks]
)
def test_computed_weights_follow_training(traced, prepare, x):
    model = Model(traced, prepare)
    for _ in range(2):
        assert_same(model(x), model.expected(x), [x, *model.parameters()])
        with torch.no_grad():
            for each in model.parameters():
                each.add_(torch.randn_like(each) / 4)


def test_parametrizing_our_layer_itself(x):
    layer, stock = ours.GRU(3, 4).double(), nn.GRU(3, 4).double()
    for each in (layer, stock):
        parametrizations.weight_norm(each, "weight_hh_l0")
    stock.load_state_dict(layer.state_dict())
    assert_same(layer(x), stock(x), list(layer.parameters()), list(stock.parameters()))
    parametrize.remove_parametrizations(layer, "weight_hh_l0")
    assert_same(layer(x), stock(x), [x])


def saved_and_loaded(model):
    file = io.BytesIO()
    torch.save(model, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


@pytest.mark.parametrize(
    "clone", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m)), saved_and_loaded]
)
def test_copies_are_whole_and_independent(model, x, clone):
    before = model(x)
    frozen = ours.GRU(3, 4).double().freeze()
    assert torch.equal(frozen(x)[0], clone(frozen)(x)[0])
    twin = clone(model)
    with torch.no_grad():
        for each in model.parameters():
            each.zero_()
    assert torch.equal(twin(x), before) and not model(x).any()


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_what_does_not_work_raises(model, x):
    with pytest.raises(RuntimeError):
        torch.vmap(model)(x.detach()[None])
    with pytest.raises(RuntimeError, match="batched gradients"):
        torch.autograd.functional.jacobian(model, x, vectorize=True)
    with pytest.raises(NotImplementedError), torch.autograd.forward_ad.dual_level():
        model(torch.autograd.forward_ad.make_dual(x.detach(), x.detach()))
