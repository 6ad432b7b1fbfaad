"""Holds the interface of the libraries and the program to interface.txt, whose lines may never
change or go. The MIOpen stand-in and the program lie beside LIBRARY.

interface.py LIBRARY         fails on any difference
interface.py LIBRARY --add   adds what is new to the list, unless something else is wrong
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

LIST = Path(__file__).with_name("interface.txt")
ROOT = LIST.parents[2]
CLANG = ["clang", "-I", ROOT / "include", "-include", "anyrnn/anyrnn.h", "-x", "c"]


def output_of(*command, given=""):
    return subprocess.check_output(command, input=given, text=True)


def members(declaration, kind):
    return [each for each in declaration.get("inner", []) if each["kind"] == kind]


def evaluated(rows):
    """Each row's text, and then the value of its C expression."""
    body = "".join(f'printf("%lld\\n", (long long)({expression}));' for _, expression in rows)
    source = f"#include <stdio.h>\nint main(void) {{{body}}}"
    with tempfile.TemporaryDirectory() as folder:
        output_of(*CLANG, "-", "-o", f"{folder}/values", given=source)
        values = output_of(f"{folder}/values").split()
    return [f"{text} {value}" for (text, _), value in zip(rows, values, strict=True)]


def layout(name, fields):
    for field in fields:
        text = f"field {name}.{field['name']}: {field['type']['qualType']} at"
        yield text, f"offsetof({name}, {field['name']})"
    if fields[0]["name"] != "size":
        yield f"struct {name} of bytes", f"sizeof({name})"
        return
    # A later field would lie in the padding, which an older program doesn't clear.
    last = fields[-1]["name"]
    end = f"offsetof({name}, {last}) + sizeof((({name} *)0)->{last})"
    yield f"struct {name} can grow, and ends in padding of", f"sizeof({name}) - ({end})"


def declared():
    """The names of the functions to export, and the headers' lines."""
    tree = json.loads(output_of(*CLANG, "-", "-fsyntax-only", "-Xclang", "-ast-dump=json"))
    functions, lines, rows = set(), [], []
    for each in tree["inner"]:
        name = each.get("name", "")
        if each["kind"] == "FunctionDecl" and name.startswith("anyrnn_"):
            kind = "inline" if "inline" in each else "function"
            lines.append(f"{kind} {name}: {each['type']['qualType']}")
            functions |= {name} if kind == "function" else set()
        if name.startswith("anyrnn_") and (fields := members(each, "FieldDecl")):
            rows += layout(name, fields)
        constants = (constant["name"] for constant in members(each, "EnumConstantDecl"))
        rows += [(f"constant {word} is", word) for word in constants if word.startswith("ANYRNN_")]
    macros = re.findall(r"#define (ANYRNN_\w+\(.*?\))", output_of(*CLANG, "-", "-E", "-dM"))
    return functions, lines + evaluated(rows) + [f"macro {each}" for each in macros]


def exports(library):
    return {
        row.split()[0] for row in output_of("nm", "-DP", "--defined-only", library).splitlines()
    }


def flags(program):
    for command in re.findall(r"^  (\w+)", output_of(program, "--help"), re.MULTILINE):
        usage = output_of(program, command, "--help")
        for flag in re.findall(r"^  (--[\w-]+)", usage, re.MULTILINE):
            yield f"command {command} {flag}"


def beside(library):
    folder = Path(library).absolute().parent
    lines = [f"miopen {name}" for name in exports(folder / "libanyrnn_miopen.so")]
    variables = re.findall(r'"(ANYRNN_\w+)"', (ROOT / "src/device/device.c").read_text())
    return [*lines, *flags(folder / "anyrnn"), *(f"environment {name}" for name in variables)]


def misplaced(lines, listed):
    """New fields lie past the end of a struct that can grow: older programs leave padding dirty."""
    field = re.compile(r"field (\w+)\..* at (\d+)")
    old = [found for line in listed if (found := field.fullmatch(line))]
    for new in filter(None, map(field.fullmatch, lines - listed)):
        offsets = [int(each[2]) for each in old if each[1] == new[1]]
        can_grow = f"field {new[1]}.size: size_t at 0" in listed
        if offsets and not (can_grow and int(new[2]) > max(offsets)):
            yield new[0]


def main(library, *options):
    functions, lines = declared()
    lines, exported = {*lines, *beside(library)}, exports(library)
    listed = set(LIST.read_text().splitlines())
    is_adding = options == ("--add",)
    faults = {
        "This breaks existing programs, which rely on": listed - lines,
        "New, and to be listed with --add": set() if is_adding else lines - listed,
        "Not at the end of a struct that can grow": set(misplaced(lines, listed)),
        "Exported but not declared": exported - functions,
        "Declared but not exported": functions - exported,
        "Can't grow safely": {line for line in lines if "padding" in line and line[-2:] != " 0"},
    }
    report = [f"{fault}: {line}" for fault, found in faults.items() for line in sorted(found)]
    if is_adding and not report:
        LIST.write_text("".join(f"{line}\n" for line in sorted(lines)))
    return "\n".join(report) or None


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
