"""Keeps its stack changing as fast as it can, in the way that its argument names."""

import itertools
import os
import sys
from typing import Any, Callable, Dict, Iterator


def a1(x: int) -> int:
    return x * x + x * 3 - x // 7 + x * 5 - x // 3


def b1(x: int) -> int:
    return x * x + x * 3 - x // 7 + x * 5 - x // 3


def a(x: int) -> int:
    return a1(x * x + x * 3 - x // 7 + x * 5 - x // 3)


def b(x: int) -> int:
    return b1(x * x + x * 3 - x // 7 + x * 5 - x // 3)


def calls() -> None:
    while True:
        a(3)
        b(3)


def c(x: int) -> int:
    return max((x, x, x), key=a1)


def d(x: int) -> int:
    return max((x, x, x), key=b1)


def callbacks() -> None:
    while True:
        c(3)
        d(3)


def numbers() -> Iterator[int]:
    for x in itertools.repeat(3):
        yield x * x + x * 3 - x // 7 + x * 5 - x // 3


def generators() -> None:
    for x in numbers():
        x = x * x + x * 3 - x // 7 + x * 5 - x // 3


def wait(number: int) -> None:
    os.write(1, b"%d\n" % number)
    os.read(0, 1)


def churn() -> None:
    """Frees each function before making the next, so that it takes the same addresses."""
    for number in itertools.count(1000):
        scope: Dict[str, Any] = {"wait": wait}
        source = "\n" * (number % 2) + f"def f{number}(): wait({number})"
        exec(compile(source, f"file{number}.py", "exec"), scope)
        scope.pop(f"f{number}")()


def cells() -> None:
    """Runs one piece of code after another in the same globals, as a notebook does."""
    scope: Dict[str, Any] = {"wait": wait}
    for number in itertools.count(1000):
        exec(compile(f"wait({number})", f"file{number}.py", "exec"), scope)


def rename() -> None:
    """As churn, but the code objects differ only in what their name points at."""

    def template() -> None:
        wait(number)

    original = template.__code__
    fields = ["co_name", "co_qualname"] if sys.version_info >= (3, 11) else ["co_name"]
    for number in itertools.count(1000):
        changes: Dict[str, Any] = dict.fromkeys(fields, f"f{number}")
        template.__code__ = original.replace(**changes)
        template()
        template.__code__ = original
        changes.clear()


MODES: Dict[str, Callable[[], None]] = {f.__name__: f for f in (calls, callbacks, generators, churn, cells, rename)}
print(0, flush=True)
MODES[sys.argv[1]]()
