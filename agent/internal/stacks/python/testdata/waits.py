"""Parks threads at known places, and prints the interpreter's own account of their stacks."""

import asyncio
import json
import os
import sys
import threading
import time
from types import FrameType
from typing import Any, AsyncIterator, Callable, Dict, Generator, Iterator, List, Optional

parked = threading.Semaphore(0)
never = threading.Lock()
never.acquire()


def park() -> None:
    parked.release()
    never.acquire()


def recurse(depth: int) -> None:
    if depth:
        recurse(depth - 1)
    else:
        park()


def generate(depth: int) -> Iterator[int]:
    yield 1
    if depth:
        yield from generate(depth - 1)
    park()


def thrown_into() -> None:
    def inner() -> Iterator[int]:
        try:
            yield 1
        except KeyError:
            park()

    def outer() -> Generator[int, None, None]:
        yield from inner()

    generator = outer()
    next(generator)
    generator.throw(KeyError())


async def produce() -> AsyncIterator[int]:
    await asyncio.sleep(0)
    yield 1
    park()


async def consume() -> None:
    async for _ in produce():
        pass


async def serve() -> None:
    await asyncio.gather(consume(), asyncio.sleep(0))


class Widget:
    def __init__(self, wait: bool) -> None:
        if wait:
            self.measure  # noqa: B018

    @property
    def measure(self) -> None:
        sorted(
            [1, 2],
            key=lambda _: park() or 0,  # type: ignore[func-returns-value]
        )


def construct() -> None:
    # Enough calls for the interpreter to specialise this one.
    for i in range(500):
        Widget(i == 499)


def compiled(source: str, filename: str) -> Callable[[], None]:
    scope: Dict[str, Any] = {"park": park}
    exec(compile(source, filename, "exec"), scope)
    start: Callable[[], None] = scope["start"]
    return start


class Path(str):
    """A subclass's characters lie apart from its header."""


NAMES = """
def café(): функция()
def функция(): 计算()
def 计算(): 𠮷()
def 𠮷(): park()
start = café
"""
FAR = "def start():\n" + "    x = [1, 2, start, start, start]\n" * 300 + "\n" * 700 + "    park()\n"
SHORT = "def start(): park()"

CASES: Dict[str, Callable[[], object]] = {
    "recursion": lambda: recurse(300),
    "too deep": lambda: recurse(700),
    "generators": lambda: [-x for x in generate(3)],
    "throw": thrown_into,
    "asyncio": lambda: asyncio.run(serve()),
    "called from C": construct,
    "names": compiled(NAMES, "ż💡.py"),
    "invalid byte": compiled(SHORT, os.fsdecode(b"bad\xff.py")),
    "subclass": compiled(SHORT, Path("subclass.py")),
    "far line": compiled(FAR, "far.py"),
    "long path": compiled(SHORT, "folder/" * 1000 + "long.py"),
}


def describe(frame: Optional[FrameType]) -> List[Dict[str, object]]:
    stack: List[Dict[str, object]] = []
    while frame:
        code = frame.f_code
        file = code.co_filename.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")
        stack.append({"function": getattr(code, "co_qualname", code.co_name), "file": file, "line": frame.f_lineno})
        frame = frame.f_back
    return stack


def main() -> None:
    threads = [threading.Thread(target=case, name=name, daemon=True) for name, case in CASES.items()]
    for thread in threads:
        thread.start()
        parked.acquire()
    last_line = park.__code__.co_firstlineno + 2
    while True:
        frames = sys._current_frames()
        tops = [frames[thread.ident or 0] for thread in threads]
        if all(top.f_code is park.__code__ and top.f_lineno == last_line for top in tops):
            break
        time.sleep(0.01)
    report = {thread.name: {"tid": thread.native_id, "stack": describe(top)} for thread, top in zip(threads, tops)}
    print(json.dumps(report), flush=True)
    sys.stdin.read()


main()
