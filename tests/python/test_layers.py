"""The drop-in layers, against torch.nn in float64."""

import copy
import itertools

import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence

import anyrnn.torch as ours
from compare import TOLERANCES, assert_near, assert_same, randn
from loops import loop, random_controls

KINDS = [
    ("LSTM", {}),
    ("LSTM", {"proj_size": 7}),
    ("GRU", {}),
    ("RNN", {}),
    ("RNN", {"nonlinearity": "relu"}),
]
every_kind = pytest.mark.parametrize(("name", "extra"), KINDS)
pytestmark = [
    pytest.mark.usefixtures("device"),
    pytest.mark.filterwarnings("ignore:LSTM with projections"),
]


def pair(name, *sizes, **options):
    stock = getattr(nn, name)(*(sizes or (5, 19)), dtype=torch.float64, **options)
    return ours.convert(stock), stock


def state_for(layer, *batch):
    cells = layer.num_layers * (1 + layer.bidirectional)
    h = randn(cells, *batch, layer.proj_size or layer.hidden_size)
    return [h, randn(cells, *batch, layer.hidden_size)] if layer.mode == "LSTM" else [h]


def hx(states):
    return tuple(states) if len(states) == 2 else states[0]


@every_kind
def test_construction_equals_torch(name, extra):
    made = []
    for module in (nn, ours):
        torch.manual_seed(3)
        made.append(getattr(module, name)(4, 9, 2, bidirectional=True, **extra))
        made[-1].reset_parameters()
    stock, layer = made
    assert repr(layer) == repr(stock)
    assert list(layer.state_dict()) == list(stock.state_dict())
    assert all(map(torch.equal, layer.parameters(), stock.parameters()))
    assert [len(each) for each in layer.all_weights] == [len(each) for each in stock.all_weights]


@every_kind
@pytest.mark.parametrize(
    ("layers", "both", "first", "bias"), list(itertools.product([1, 3], *[[False, True]] * 3))
)
def test_padded_input(name, extra, layers, both, first, bias):
    layer, stock = pair(
        name, 5, 19, layers, bidirectional=both, batch_first=first, bias=bias, **extra
    )
    x, states = randn(6, 4, 5), state_for(stock, 6 if first else 4)
    assert_same(layer(x, hx(states)), stock(x, hx(states)), [x, *states, *stock.parameters()])
    with torch.no_grad():
        assert_same(layer(x), stock(x), [])


@every_kind
@pytest.mark.parametrize("lengths", [[6, 6, 3, 1], [2, 6, 1, 4]])
def test_packed_input(name, extra, lengths):
    layer, stock = pair(name, 5, 19, 2, bidirectional=True, batch_first=True, **extra)
    x, states = randn(6, 4, 5), state_for(stock, 4)
    results = [
        each(pack_padded_sequence(x, lengths, enforce_sorted=lengths[0] == 6), hx(states))
        for each in (layer, stock)
    ]
    assert isinstance(results[0][0], PackedSequence)
    assert_same(*results, [x, *states, *stock.parameters()])


@every_kind
def test_unbatched_strided_and_empty_input(name, extra):
    layer, stock = pair(name, 5, 19, 2, batch_first=True, **extra)
    x, states = randn(10, 6), state_for(stock)
    assert_same(*(f(x.T[:, ::2], hx(states)) for f in (layer, stock)), [x, *states])
    empty = randn(0, 6, 5)
    assert_same(layer(empty), stock(empty), list(stock.parameters()))


@pytest.mark.parametrize("name", ["LSTM", "GRU", "RNN"])
@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("steps", [1, 30])
def test_dtypes(name, dtype, steps):
    layer = getattr(ours, name)(70, 133, 2, dtype=dtype)
    stock = ours.revert(copy.deepcopy(layer)).double()
    x = randn(steps, 9, 70, dtype=dtype)
    wide = x.detach().double().requires_grad_()
    results = layer(x)
    assert results[0].dtype == dtype
    assert_same(results, stock(wide), [x, *layer.parameters()], [wide, *stock.parameters()])


def one_step(stock, suffix):
    weights = [
        getattr(stock, f"{name}_l0{suffix}")
        for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
    ]

    def step(x, state):
        h, c = torch.lstm_cell(x, state, *weights)
        return (h, c), (h, c)

    return step


@pytest.mark.parametrize("batch_first", [False, True])
def test_lengths_masks_resets_and_cell_states(batch_first):
    layer, stock = pair("LSTM", bidirectional=True, batch_first=batch_first)
    x, (h, c), controls = randn(9, 7, 5), state_for(stock, 7), random_controls(9, 7)
    halves = [
        loop(one_step(stock, suffix), x, (h[d], c[d]), **controls, reverse=bool(d))
        for d, suffix in enumerate(["", "_reverse"])
    ]
    y, cells = (torch.cat([half[0][i] for half in halves], -1) for i in (0, 1))
    last = [torch.stack([half[1][i] for half in halves]) for i in (0, 1)]

    def turn(tensor):
        return tensor.transpose(0, 1) if batch_first and tensor.dim() > 1 else tensor

    turned = {key: turn(value) for key, value in controls.items()}
    results = layer(turn(x), (h, c), **turned, return_cells=True)
    assert_same(results, (turn(y), last, turn(cells)), [x, h, c, *stock.parameters()])


def test_all_lengths_zero():
    layer, _ = pair("GRU", 5, 19, 2, bidirectional=True)
    x, (h,) = torch.full((4, 3, 5), torch.nan, dtype=torch.float64), state_for(layer, 3)
    y, last = layer(x, h, lengths=[0, 0, 0])
    (y.sum() + last.sum()).backward()
    assert not y.any() and torch.equal(last, h) and (h.grad == 1).all()
    assert not any(each.grad.any() for each in layer.parameters())


def test_70000_steps():
    layer, x = ours.LSTM(2, 4), randn(70_000, 1, 2, dtype=torch.float32)
    stock = ours.revert(copy.deepcopy(layer).cpu())  # on a GPU its loop would take long
    assert_same(layer(x), stock(x.cpu()), [x])


@pytest.mark.parametrize("kind", ["dropout", "recurrent_dropout"])
def test_dropout_follows_the_seed_and_the_mode(kind):
    layer, x = ours.GRU(5, 19, 2, **{kind: 0.5}).double(), randn(6, 4, 5)

    def seeded(x, seed=1):
        torch.manual_seed(seed)
        return layer(x)[0]

    assert torch.equal(seeded(x), seeded(x))
    assert not torch.equal(seeded(x), seeded(x, 2))
    assert not torch.equal(seeded(x), layer(x)[0])
    assert torch.autograd.gradcheck(seeded, x, fast_mode=True)
    assert torch.autograd.gradgradcheck(seeded, x, fast_mode=True)
    stock = nn.GRU(5, 19, 2).double()
    stock.load_state_dict(layer.state_dict())
    assert_same(layer.eval()(x), stock(x), [x])


def fused_adam(layer):
    for each in layer.parameters():
        each.grad = torch.ones_like(each)
    torch.optim.Adam(layer.parameters(), fused=True).step()


@pytest.mark.parametrize(
    "change",
    [
        fused_adam,
        lambda layer: layer.weight_hh_l0.data.add_(1),
        lambda layer: torch.from_dlpack(layer.weight_ih_l0.detach()).fill_(0.5),
        lambda layer: setattr(layer.bias_hh_l0, "data", torch.ones(57).double()),
    ],
)
def test_weights_are_seen_to_change_until_frozen(change):
    (layer, stock), x = pair("GRU"), randn(6, 4, 5)
    before = layer(x)[0]
    frozen = ours.convert(stock).freeze()
    change(layer)
    assert_same(layer(x), stock(x), [x])
    assert not torch.equal(layer(x)[0], before)
    assert_same(frozen(x)[0], before.detach(), [])
    assert_same(frozen.unfreeze()(x), stock(x), [x])


def test_a_frozen_layer_follows_loading_and_casting():
    (_, stock), x = pair("LSTM"), randn(6, 4, 5)
    layer = ours.LSTM(5, 19).freeze().double()
    layer.load_state_dict(stock.state_dict())
    assert_same(layer(x), stock(x), [x])
    assert_near(layer.float()(x.float())[0], stock(x)[0], 1e-5)
    layer(x.float())[0].sum().backward()
    assert layer.weight_ih_l0.grad is None


def test_convert_and_revert_share_parameters():
    class Own(nn.GRU):
        pass

    tied = nn.LSTM(3, 3)
    model = nn.ModuleDict(
        {"a": tied, "b": nn.Sequential(tied, nn.RNN(3, 3)), "own": Own(3, 3)}
    ).eval()
    parameters = list(model.parameters())
    for swap, kind in ((ours.convert, ours.LSTM), (ours.revert, nn.LSTM)):
        assert swap(model) is model
        assert type(model["a"]) is kind and model["a"] is model["b"][0] and not model["a"].training
        assert type(model["own"]) is Own
        assert all(a is b for a, b in zip(model.parameters(), parameters, strict=True))
        assert_same(model["a"](torch.ones(2, 1, 3)), tied(torch.ones(2, 1, 3)), [])
    with pytest.raises(ValueError, match=r"recurrent_dropout 0\.5"):
        ours.revert(ours.GRU(3, 3, recurrent_dropout=0.5))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f, x: f(x[..., :4]), r"input is .* \[6, 4, 4\] on \S+, expected .* \[6, 4, 5\]"),
        (lambda f, x: f(x.float()), "input is torch.float32, expected torch.float64"),
        (lambda f, x: f(x.to("meta")), "on meta, expected"),
        (lambda f, x: f.to("meta")(x), "the layer is on meta, expected cpu or cuda"),
        (lambda f, x: f(x[None]), "input is 4-D"),
        (
            lambda f, x: f(x, randn(1, 3, 19)),
            r"hx is .* \[1, 3, 19\] on \S+, expected .* \[1, 4, 19\]",
        ),
        (lambda f, x: f(x, randn(4, 19)), "hx is 2-D, expected 3-D"),
        (lambda f, x: f(x, lengths=[1, 2, 3, 7]), r"lengths\[3\] is 7, expected 0 to 6"),
        (lambda f, x: f(x, lengths=[1.0, 2, 3, 4]), "expected integers"),
        (
            lambda f, x: f(x, mask=torch.ones(4, 6)),
            r"mask is .* \[4, 6\] on \S+, expected .* \[6, 4\]",
        ),
        (lambda f, x: f(x, return_cells=True), "GRU has no cell state"),
    ],
)
def test_errors_name_the_cause(call, message):
    with pytest.raises((RuntimeError, ValueError, TypeError), match=message):
        call(pair("GRU")[0], randn(6, 4, 5))
