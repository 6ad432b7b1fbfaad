"""Times each cell of cells/ as Tile text and as traced from its PyTorch twin.

python bench/tile_cells.py [--device cuda]
"""

import argparse
import runpy
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from anyrnn.torch import Recurrent, TileLayer

TWINS = runpy.run_path(str(Path(__file__).parents[1] / "tests/python/twins.py"))["ALL"]
STEPS, BATCH, WIDTH, ROUNDS = 100, 32, 256, 15


class Twin(nn.Module):
    def __init__(self, step: Callable[..., Any], like: TileLayer) -> None:
        super().__init__()
        self.step = step
        for name, parameter in like.named_parameters():
            self.register_parameter(name.removesuffix("_l0"), parameter)

    def forward(self, x: Tensor, states: tuple[Tensor, ...]) -> Any:
        return self.step(self, x, *states)


def milliseconds(run: Callable[[], Tensor], trains: bool) -> float:
    start = time.perf_counter()
    with torch.set_grad_enabled(trains):
        y = run()
    if trains:
        y.sum().backward()
    if y.is_cuda:
        torch.cuda.synchronize()
    return 1000 * (time.perf_counter() - start)


def compare(step: Callable[..., Any], state_count: int, device: str) -> None:
    tile = TileLayer(step.__name__, WIDTH, WIDTH, device=device)
    traced = Recurrent(Twin(step, tile))
    x = torch.randn(STEPS, BATCH, WIDTH, device=device, requires_grad=True)
    states = tuple(torch.zeros(state_count, BATCH, WIDTH, device=device))
    runs = [lambda: tile(x)[0], lambda: traced(x, states)[0]]
    print(f"| `{step.__name__}` |", end="")
    for trains in (False, True):
        rounds = [[milliseconds(run, trains) for run in runs] for _ in range(ROUNDS)]
        print("".join(f" {min(times):.2f} |" for times in zip(*rounds, strict=True)), end="")
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    device = parser.parse_args().device
    print("| Cell | Inference, Tile | Traced | Training, Tile | Traced |")
    print("|---|---:|---:|---:|---:|")
    for step, state_count in TWINS.items():
        compare(step, state_count, device)


if __name__ == "__main__":
    main()
