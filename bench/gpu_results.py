"""The GPU benchmark's raw results, which can be saved, and merged from several runs."""

import json
import math
from dataclasses import asdict, dataclass, field
from pathlib import Path

from shapes import Shape

PRECISIONS = ("float32", "tf32", "float16", "bfloat16")

# Contenders, and the variants in which they run. Those of cuDNN are its algorithms.
OURS = "anyrnn"
CONVERTED = "anyrnn.torch"
CUDNN = "cuDNN"
TORCH = "PyTorch"
DEFAULT = "default"
NO_CLUSTERS = "block,grid,steps"
EAGER = "eager"
COMPILED = "compiled loop"

TIMED = "timed"
FAILED = "failed"


@dataclass(frozen=True)
class Trial:
    """One contender on one shape in one precision. gpu/contest.h explains the fields."""

    row: str
    precision: str
    contender: str
    variant: str
    outcome: str
    note: str = ""
    seconds: float = 0
    eager_seconds: float = 0
    first_seconds: float = 0
    warming_seconds: float = 0
    working_bytes: int = 0
    checked: bool = False
    errors: list[float] = field(default_factory=list)

    @property
    def worst_error(self) -> float:
        return math.nan if any(map(math.isnan, self.errors)) else max(self.errors, default=0)

    def __str__(self) -> str:
        return f"{self.row}, {self.precision}, {self.contender} ({self.variant})"


@dataclass
class Results:
    machine: dict[str, str] = field(default_factory=dict)  # "card", and the libraries' versions
    shapes: dict[str, Shape] = field(default_factory=dict)
    trials: dict[tuple[str, str, str, str], Trial] = field(default_factory=dict)

    def add(self, trial: Trial) -> None:
        self.trials[trial.row, trial.precision, trial.contender, trial.variant] = trial

    def describe_machine(self, facts: dict[str, str]) -> None:
        card = self.machine.get("card")
        if card and facts.get("card", card) != card:
            raise SystemExit(f"Results from {card} and from {facts['card']} can't be compared")
        self.machine |= facts

    @property
    def precisions(self) -> list[str]:
        used = {trial.precision for trial in self.trials.values()}
        return [precision for precision in PRECISIONS if precision in used]

    def timed(self, shape: Shape, precision: str, contender: str, variant: str) -> Trial | None:
        trial = self.trials.get((shape.name, precision, contender, variant))
        return trial if trial and trial.outcome == TIMED else None

    def ours(self, shape: Shape, precision: str, schedules: str = DEFAULT) -> Trial | None:
        return self.timed(shape, precision, OURS, schedules)

    def algorithms(self, shape: Shape, precision: str) -> list[Trial]:
        """Those of cuDNN that ran the shape, however slowly."""
        wanted = (shape.name, precision, CUDNN)
        trials = (trial for key, trial in self.trials.items() if key[:3] == wanted)
        return [trial for trial in trials if trial.outcome != FAILED]

    def cudnn(self, shape: Shape, precision: str) -> Trial | None:
        """Its fastest algorithm."""
        timed = (trial for trial in self.algorithms(shape, precision) if trial.outcome == TIMED)
        return min(timed, key=lambda trial: trial.seconds, default=None)

    def save(self, path: Path) -> None:
        shapes = [asdict(shape) for shape in self.shapes.values()]
        trials = [asdict(trial) for trial in self.trials.values()]
        saved = {"machine": self.machine, "shapes": shapes, "trials": trials}
        path.write_text(json.dumps(saved), encoding="utf-8")

    def load(self, path: Path) -> None:
        """Adds saved results, which replace any earlier ones for the same trials."""
        saved = json.loads(path.read_text(encoding="utf-8"))
        self.describe_machine(saved["machine"])
        self.shapes |= {shape["name"]: Shape(**shape) for shape in saved["shapes"]}
        for trial in saved["trials"]:
            self.add(Trial(**trial))
