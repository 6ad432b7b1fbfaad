"""The floor under a shape's time, from the limits that machine.c measures."""

import os
import subprocess
from pathlib import Path

from shapes import Shape

# The processors that this process may use. macOS has no affinity mask.
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

THREAD_COUNTS = sorted({CORES, *(1 << power for power in range(CORES.bit_length()))})

# A step shorter than this is over before a second core could be handed its share.
SHORTEST_SHARED_STEP = 1e-6


class Limits:
    """The best rates seen so far in this run."""

    def __init__(self, program: Path) -> None:
        self.program = program
        self.flops = {1: 0.0, CORES: 0.0}  # by cores in use
        self.bandwidth: dict[str, float] = {}  # by shape, since its size decides the cache

    def rate(self, cores: int, *operands: int) -> float:
        """The total of one copy of the program on each core."""
        command = [str(word) for word in (self.program, 0.03, *operands)]
        copies = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(cores)]
        return sum(float(copy.communicate()[0]) for copy in copies)

    def measure(self, shape: Shape) -> None:
        for cores, best in self.flops.items():
            self.flops[cores] = max(best, self.rate(cores))
        cores = self.usable_cores(shape)
        rate = self.rate(cores, shape.weight_bytes // cores)
        self.bandwidth[shape.name] = max(rate, self.bandwidth.get(shape.name, 0))

    def usable_cores(self, shape: Shape) -> int:
        step_seconds = shape.flops / shape.steps / self.flops[1]
        return 1 if step_seconds < SHORTEST_SHARED_STEP else CORES

    def floor(self, shape: Shape) -> float:
        """Seconds for the matrix products at peak, or to read the weights once if that is more."""
        computing = shape.flops / self.flops[self.usable_cores(shape)]
        return max(computing, shape.weight_bytes / self.bandwidth[shape.name])
