"""Published cells, written as people write them. Each has `widths`, those of its states."""

import torch
from torch import nn
from torch.nn import functional as F


class LayerNormLSTM(nn.Module):
    def __init__(self, size, hidden):
        super().__init__()
        self.widths = (hidden, hidden)
        self.weight_ih = nn.Parameter(torch.randn(4 * hidden, size) / size**0.5)
        self.weight_hh = nn.Parameter(torch.randn(4 * hidden, hidden) / hidden**0.5)
        self.norm_ih, self.norm_hh = nn.LayerNorm(4 * hidden), nn.LayerNorm(4 * hidden)
        self.norm_cell = nn.LayerNorm(hidden)

    def forward(self, x, state):
        h, c = state
        gates = self.norm_ih(torch.mm(x, self.weight_ih.t())) + self.norm_hh(h @ self.weight_hh.T)
        i, f, g, o = gates.chunk(4, 1)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        h = o.sigmoid() * self.norm_cell(c).tanh()
        return h, (h, c)


class ZoneoutLSTM(nn.Module):
    def __init__(self, size, hidden, rate=0.25):
        super().__init__()
        self.widths, self.rate = (hidden, hidden), rate
        self.cell = nn.LSTMCell(size, hidden)

    def zone_out(self, old, new):
        if not self.training:
            return self.rate * old + (1 - self.rate) * new
        kept = torch.zeros_like(old).bernoulli_(self.rate)
        return kept * old + (1 - kept) * new

    def forward(self, x, state):
        h, c = map(self.zone_out, state, self.cell(x, state))
        return h, (h, c)


class SLSTM(nn.Module):
    """xLSTM's scalar cell, with a recurrent matrix for each head."""

    def __init__(self, size, hidden, heads=2):
        super().__init__()
        self.widths, self.heads = (hidden,) * 4, heads
        self.input = nn.Linear(size, 4 * hidden)
        self.recurrent = nn.Parameter(torch.randn(heads, hidden // heads, 4, hidden // heads) / 4)

    def forward(self, x, state):
        h, c, n, m = state
        mixed = torch.einsum("bhd,hdge->bghe", h.view(len(h), self.heads, -1), self.recurrent)
        i, f, z, o = (self.input(x).view(len(x), 4, -1) + mixed.flatten(2)).unbind(1)
        f = F.logsigmoid(f) + m
        m = torch.maximum(f, i)
        i, f = (i - m).exp(), (f - m).exp()
        c, n = f * c + i * z.tanh(), f * n + i
        h = o.sigmoid() * c / torch.maximum(n.abs(), torch.ones_like(n))
        return h, (h, c, n, m)


class LiGRU(nn.Module):
    def __init__(self, size, hidden):
        super().__init__()
        self.widths = (hidden,)
        self.input = nn.Sequential(nn.Linear(size, 2 * hidden), nn.LayerNorm(2 * hidden))
        self.recurrent = nn.Linear(hidden, 2 * hidden, bias=False)

    def forward(self, x, state):
        (h,) = state
        a, z = (self.input(x) + self.recurrent(h)).split(h.size(1), dim=-1)
        z = torch.sigmoid(z)
        h = z * h + (1 - z) * F.relu(a)
        return h, (h,)


class IndRNN(nn.Module):
    def __init__(self, size, hidden):
        super().__init__()
        self.widths = (hidden,)
        self.input = nn.Linear(size, hidden)
        self.recurrent = nn.Parameter(torch.randn(hidden))

    def forward(self, x, state):
        h = torch.relu(torch.addcmul(self.input(x), self.recurrent.clamp(-1, 1), state[0]))
        return h, (h,)


class SRU(nn.Module):
    def __init__(self, size, hidden):
        super().__init__()
        self.widths = (hidden,)
        self.weight = nn.Parameter(torch.randn(size, 4 * hidden) / size**0.5)
        self.peepholes = nn.Parameter(torch.randn(2, hidden))
        self.biases = nn.Parameter(torch.randn(2, hidden))

    def forward(self, x, state):
        (c,) = state
        u = x.matmul(self.weight).view(x.size(0), 4, -1)
        gates = torch.sigmoid(u[:, 1:3] + self.peepholes * c[:, None] + self.biases)
        f, r = gates[:, 0], gates[:, 1]
        c = f * c + (1 - f) * u[:, 0]
        return r * c + (1 - r) * u[:, 3], (c,)


class MinGRU(nn.Module):
    def __init__(self, size, hidden):
        super().__init__()
        self.widths = (hidden,)
        self.gate, self.candidate = nn.Linear(size, hidden), nn.Linear(size, hidden)

    def forward(self, x, state):
        g = self.candidate(x)
        h = torch.lerp(state[0], torch.where(g >= 0, g + 0.5, g.sigmoid()), self.gate(x).sigmoid())
        return h, (h,)


class Stacked(nn.Module):
    """torch.nn's cells in sequence, with states of three widths."""

    def __init__(self, size, hidden):
        super().__init__()
        self.widths = (hidden, hidden + 3, 5)
        self.gru = nn.GRUCell(size + 5, hidden)
        self.rnn = nn.RNNCell(hidden, hidden + 3)
        self.head = nn.Sequential(nn.RMSNorm(hidden + 3), nn.Linear(hidden + 3, 5), nn.Softmax(-1))

    def forward(self, x, state):
        first = self.gru(torch.cat([x, state[2]], 1), state[0])
        second = self.rnn(first, state[1])
        fed_back = self.head(second)
        return (fed_back, second), (first, second, fed_back)


ALL = [LayerNormLSTM, ZoneoutLSTM, SLSTM, LiGRU, IndRNN, SRU, MinGRU, Stacked]


class Lambda(nn.Module):
    """A cell from a function of (self, x, state), with these as attributes."""

    def __init__(self, function, **members):
        super().__init__()
        self.function = function
        for name, member in members.items():
            setattr(self, name, nn.Parameter(member) if torch.is_tensor(member) else member)

    def forward(self, x, state):
        return self.function(self, x, state)
