"""Flood the output, partly with unfinished lines, from a great many different functions, until "out" holds 100 KiB."""

import os
import random
from pathlib import Path


def flood() -> None:
    # Names that do not compress make the windows large.
    names = [f"f{random.getrandbits(160):x}" for _ in range(12)]
    source = "".join(f"def {caller}(): {callee}()\n" for caller, callee in zip(names, names[1:]))
    exec(f"{source}def {names[-1]}(): sum(range(100_000))\n{names[0]}()", {})
    os.write(1, random.choice([b"a line\n" * 500, b"unfinished " * 900, b'{"not": "ours"}\n', b'{"torn": "']))


random.seed(1)
while sum(path.stat().st_size for path in Path("out").rglob("*") if path.is_file()) < 100 << 10:
    for _ in range(100):
        flood()
