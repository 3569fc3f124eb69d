"""Prints each code object of some modules, with the lines that the interpreter gives its instructions."""

import argparse
import dis
import json
import sys
from types import CodeType
from typing import List, Tuple


def starts(code: CodeType) -> List[Tuple[int, int]]:
    if sys.version_info >= (3, 10):
        lines = [(start, end, line) for start, end, line in code.co_lines() if line is not None and end > start]
        return [(offset, line) for start, end, line in lines for offset in (start, end - 2)]
    return [(offset, line) for offset, line in dis.findlinestarts(code) if offset < len(code.co_code)]


def dump(code: CodeType) -> None:
    table = getattr(code, "co_linetable" if sys.version_info >= (3, 10) else "co_lnotab")
    print(json.dumps({"Name": code.co_name, "First": code.co_firstlineno, "Table": table.hex(), "Lines": starts(code)}))
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            dump(constant)


# Steps too large for one entry, forwards and backwards, in lines and in bytes.
JUMPS = "def f(x):\n    return x(" + "\n" * 5000 + "x," * 200 + "\n" * 300 + "x)\n"
dump(compile(JUMPS, "jumps", "exec"))
with open(argparse.__file__, encoding="utf-8") as source:
    dump(compile(source.read(), "argparse", "exec"))
