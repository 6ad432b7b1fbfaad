"""Holds the library's binary interface to interface.txt, whose lines may never change or go.

interface.py LIBRARY         fails on any difference
interface.py LIBRARY --add   adds what is new to the list, and fails on the rest
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

LIST = Path(__file__).with_name("interface.txt")
CLANG = ["clang", "-I", LIST.parents[2] / "include", "-include", "anyrnn/anyrnn.h", "-x", "c"]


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
    tree = json.loads(output_of(*CLANG, "-", "-fsyntax-only", "-Xclang", "-ast-dump=json"))
    functions, rows = {}, []
    for each in tree["inner"]:
        name = each.get("name", "")
        if each["kind"] == "FunctionDecl" and name.startswith("anyrnn_") and "inline" not in each:
            functions[name] = each["type"]["qualType"]
        if name.startswith("anyrnn_") and (fields := members(each, "FieldDecl")):
            rows += layout(name, fields)
        constants = (constant["name"] for constant in members(each, "EnumConstantDecl"))
        rows += [(f"constant {word} is", word) for word in constants if word.startswith("ANYRNN_")]
    return functions, evaluated(rows)


def main(library, *options):
    functions, lines = declared()
    lines += [f"function {name}: {kind}" for name, kind in functions.items()]
    exported = {
        line.split()[0] for line in output_of("nm", "-DP", "--defined-only", library).splitlines()
    }
    listed = set(LIST.read_text().splitlines())
    if options == ("--add",):
        listed |= set(lines)
        LIST.write_text("".join(f"{line}\n" for line in sorted(listed)))
    faults = {
        "This breaks existing programs, which rely on": listed - set(lines),
        "New, and to be listed with --add": set(lines) - listed,
        "Exported but not declared": exported - set(functions),
        "Declared but not exported": set(functions) - exported,
        "Can't grow safely": {line for line in lines if "padding" in line and line[-2:] != " 0"},
    }
    report = [f"{fault}: {line}" for fault, found in faults.items() for line in sorted(found)]
    return "\n".join(report) or None


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
