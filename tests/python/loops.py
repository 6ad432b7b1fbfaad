"""The plain Python loop that a scan must equal."""

import torch
from torch.utils._pytree import tree_leaves, tree_map


def choose(flags, a, b):
    return tree_map(lambda x, y: torch.where(flags.view(-1, *[1] * (x.dim() - 1)), x, y), a, b)


def loop(cell, xs, state, lengths=None, mask=None, reset=None, reverse=False):
    steps, batch = tree_leaves(xs)[0].shape[:2]
    everywhere = torch.ones(steps, batch, dtype=torch.bool)
    inside = everywhere if lengths is None else torch.arange(steps)[:, None] < lengths
    real = inside if mask is None else inside & mask
    cuts = ~everywhere if reset is None else reset & inside
    if reverse:  # the mark of step t lies between t - 1 and t
        cuts = torch.cat([cuts[1:], ~everywhere[:1]])
    zeros = tree_map(torch.zeros_like, state)
    ys = [None] * steps
    for t in reversed(range(steps)) if reverse else range(steps):
        state = choose(cuts[t], zeros, state)
        y, new = cell(tree_map(lambda x, t=t: x[t], xs), state)
        state = choose(real[t], new, state)
        ys[t] = choose(real[t], y, tree_map(torch.zeros_like, y))
    return tree_map(lambda *each: torch.stack(each), *ys), state


def random_controls(steps, batch):
    lengths = torch.randint(steps + 1, (batch,))
    lengths[:2] = torch.tensor([0, steps])
    flags = torch.rand(2, steps, batch)
    return {"lengths": lengths, "mask": flags[0] < 0.8, "reset": flags[1] < 0.2}
