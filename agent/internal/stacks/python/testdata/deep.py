"""Computes for ever under as many distinct functions as its argument says."""

import sys
from typing import Any, Dict


def hot() -> None:
    print(0, flush=True)
    while True:
        pass


scope: Dict[str, Any] = {"f0": hot}
depth = int(sys.argv[1])
for level in range(1, depth + 1):
    exec(f"def f{level}(): f{level - 1}()", scope)
scope[f"f{depth}"]()
