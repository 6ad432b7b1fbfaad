"""Trains on several processes or machines with DistributedDataParallel, like any PyTorch model.

    torchrun --standalone --nproc-per-node 2 examples/distributed.py model.pt

Each rank takes its share of every batch, so any number of ranks that divides 32 gives one result.
"""

import sys

import torch
from torch import Tensor, distributed, nn

import anyrnn.torch


class MinGRU(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.linear = nn.Linear(size, 2 * size)

    def forward(self, x: Tensor, h: Tensor) -> tuple[Tensor, Tensor]:
        gate, candidate = self.linear(x).chunk(2, -1)
        h = torch.lerp(h, candidate, gate.sigmoid())
        return h, h


class Forecaster(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.lstm = anyrnn.torch.LSTM(1, size)
        self.recurrent = anyrnn.torch.Recurrent(MinGRU(size))
        self.head = nn.Linear(size, 1)

    def forward(self, x: Tensor) -> Tensor:
        features, _ = self.lstm(x)
        features, _ = self.recurrent(features, torch.zeros_like(features[0]))
        return self.head(features)


def main() -> None:
    distributed.init_process_group("gloo")
    rank, ranks = distributed.get_rank(), distributed.get_world_size()
    torch.manual_seed(0)
    model = nn.parallel.DistributedDataParallel(Forecaster(32))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.2, momentum=0.8)
    for step in range(1, 101):
        speeds = torch.rand(32, 1).chunk(ranks)[rank]
        waves = torch.sin(torch.arange(41).view(-1, 1, 1) * speeds)
        loss = nn.functional.mse_loss(model(waves[:-1]), waves[1:])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if rank == 0 and step % 20 == 0:
            print(f"step {step}: loss {loss.item():.4f}")
    if rank == 0 and len(sys.argv) > 1:
        torch.save(model.module.state_dict(), sys.argv[1])
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
