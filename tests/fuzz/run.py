#!/usr/bin/env python3
"""run.py FUZZER [OPTION...] [FOLDER]: runs a fuzzer on seeds made from the repository's files.

The options are libFuzzer's. The corpus grows in FOLDER, if there is one, for a later run to go on
from. An input that fails is saved in the current folder.
"""

import json
import re
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]


def texts(*patterns):
    paths = sorted(path for pattern in patterns for path in ROOT.glob(pattern))
    return [path.read_text(encoding="utf-8") for path in paths]


def tile_seeds():
    """Whole files, the functions and statements that docs and tests quote, and each built-in."""
    yield from texts("cells/*.tile", "examples/*.tile")
    quoting = "\n".join(texts("docs/*.md", "tests/test_tile.c", "tests/python/test_tile.py"))
    yield from re.findall(r'function[^{}"]*\{[^{}"]*\}', quoting)
    statements = re.findall(r'[A-Z]\w*\[[^]:"\n]*:[^;"\n]*;', quoting)
    listed = texts("docs/tile.md")[0].split("## Built-in functions")[1].split("\n## ")[0]
    for name, given in re.findall(r"`(\w+)(\(.*?\))?`", listed):
        rest = ", B" * given.count(",")
        statements += [f"Y = {name}(A{rest});", f"Y = {name}(A, 2);", f"Y = {name}(A, 1, 2);"]
    for statement in dict.fromkeys(statements):
        ranks = {name: at.count(",") + 1 for name, at in re.findall(r"(\w+)\[(.*?)]", statement)}
        result, *names = dict.fromkeys(re.findall(r"\b[A-Z]\w*(?=\[)|\b[YAB]\b", statement))
        sizes = set(re.findall(r"\b[A-Z]\w*", statement)) - {result, *names}
        inputs = [f"{n}[{', '.join('4' * ranks[n])}]" if n in ranks else n for n in names]
        inputs += [f"Of{size}[{size}]" for size in sorted(sizes)]
        yield f"function ({', '.join(inputs)}) -> ({result}) {{ {statement} }} //@"


def header(shapes, metadata):
    entries, start = {"__metadata__": metadata}, 0
    for name, shape in shapes.items():
        end = start + 2 * shape[0] * shape[-1] ** (len(shape) - 1)
        entries[name] = {"dtype": "F16", "shape": shape, "data_offsets": [start, end]}
        start = end
    return json.dumps(entries, separators=(",", ":"))


def safetensors_seeds():
    """The kept model, a bare header for each of its layers, and PyTorch's plain layers."""
    file = (ROOT / "tests/files/format1.safetensors").read_bytes()
    yield file
    entries = json.loads(file[8 : 8 + struct.unpack_from("<Q", file)[0]])
    metadata = entries.pop("__metadata__")
    for layer in sorted({name.split(".")[0] for name in entries if "." in name}):
        shapes = {name: each["shape"] for name, each in entries.items() if name.startswith(layer)}
        yield header(shapes, {n: t for n, t in metadata.items() if layer in n or "format" in n})
    for gates, suffix in (1, ""), (3, "_l0"), (4, "_l0"):
        yield header({f"weight_ih{suffix}": [gates, 2], f"weight_hh{suffix}": [gates, 1]}, None)


def npy_seeds():
    for version, dtype in enumerate(["<f4", ">f8", "<f2", "<f16", "<i8", ">u2", "|b1", "|i1"]):
        for shape, count in ((), 1), ((0, 5), 0), ((2, 1, 3), 6):
            text = str({"descr": dtype, "fortran_order": dtype[0] == ">", "shape": shape}) + "\n"
            length = struct.pack("<I" if version % 3 else "<H", len(text))
            start = b"\x93NUMPY" + bytes([version % 3 + 1, 0]) + length
            yield start + text.encode() + bytes(range(count * int(dtype[2:])))


def main(fuzzer, *options):
    seeds = {"tile": tile_seeds, "safetensors": safetensors_seeds, "npy": npy_seeds}
    with tempfile.TemporaryDirectory() as folder:
        for number, seed in enumerate(seeds[Path(fuzzer).name.removeprefix("fuzz_")]()):
            Path(folder, str(number)).write_bytes(seed.encode() if isinstance(seed, str) else seed)
        limits = ["-timeout=20", "-malloc_limit_mb=256", "-max_len=5000", "-print_funcs=0"]
        return subprocess.run([fuzzer, *limits, *options, folder], check=False).returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if sys.argv[1:] else __doc__)
