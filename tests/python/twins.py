"""The cells of cells/ in plain PyTorch. Each maps parameters, x and states to y and new states."""

import torch
from torch.nn import functional as F


def norm(x, gain, shift):
    return F.layer_norm(x, gain.shape, gain, shift)


def layernorm_lstm(p, x, h, c):
    gates = norm(x @ p.W.T, p.GainX, p.ShiftX) + norm(h @ p.R.T, p.GainY, p.ShiftY)
    i, f, g, o = gates.chunk(4, 1)
    c = f.sigmoid() * c + i.sigmoid() * g.tanh()
    h = o.sigmoid() * norm(c, p.GainC, p.ShiftC).tanh()
    return h, (h, c)


def slstm(p, x, h, c, n, m):
    i, f, z, o = (F.linear(x, p.W, p.B) + h @ p.R.T).chunk(4, 1)
    f = F.logsigmoid(f) + m
    m = torch.where(n == 0, i, torch.maximum(f, i))
    i, f = (i - m).exp(), (f - m).clamp(max=0).exp()
    c, n = f * c + i * z.tanh(), f * n + i
    h = o.sigmoid() * c / n
    return h, (h, c, n, m)


def mingru(p, x, h):
    z, g = F.linear(x, p.W, p.B).chunk(2, 1)
    h = (1 - z.sigmoid()) * h + z.sigmoid() * torch.where(g >= 0, g + 0.5, g.sigmoid())
    return h, (h,)


def indrnn(p, x, h):
    h = torch.relu(F.linear(x, p.W, p.B) + p.U.clamp(-1, 1) * h)
    return h, (h,)


def ligru(p, x, h):
    a, z = (norm(x @ p.W.T, p.Gain, p.Shift) + h @ p.R.T).chunk(2, 1)
    h = z.sigmoid() * h + (1 - z.sigmoid()) * a.relu()
    return h, (h,)


def sru(p, x, c):
    new, f, r, bypass = (x @ p.W.T).chunk(4, 1)
    f, r = (f + p.Vf * c + p.Bf).sigmoid(), (r + p.Vr * c + p.Br).sigmoid()
    c = f * c + (1 - f) * new
    return r * c + (1 - r) * bypass, (c,)


# Each with its number of states
ALL = {layernorm_lstm: 2, slstm: 4, mingru: 1, indrnn: 1, ligru: 1, sru: 1}
