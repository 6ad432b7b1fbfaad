"""Reads the sentiment examples' files: each line is a sentence, a tab, and 0 or 1."""

import re
import sys
from pathlib import Path


def read(paths: list[str]) -> tuple[list[tuple[list[int], float]], int]:
    """Each sentence's words as numbers with its label, and the number of different words."""
    numbers = {"": 0}
    examples = []
    for path in paths:
        # Not splitlines(): sentences can hold characters such as U+0085, which that splits at.
        for number, line in enumerate(Path(path).read_text("utf-8-sig").split("\n"), 1):
            sentence, tab, label = line.rstrip().rpartition("\t")
            if not line.strip():
                continue
            if not tab or label not in ("0", "1"):
                sys.exit(f"{path}, line {number}: expected a sentence, a tab, and 0 or 1")
            words = re.findall(r"[\w']+", sentence.lower()) or [""]
            indices = [numbers.setdefault(word, len(numbers)) for word in words]
            examples.append((indices, float(label)))
    return examples, len(numbers)
