"""Calls three tools in turn: one keeps 5 MiB, one borrows 30 MiB, and one only computes.

Usage: tools.py command|helper|socket ROUNDS [small]. The file "truth" gets each tool's CPU and wall time.
"""

import collections
import contextlib
import json
import os
import socket
import subprocess
import sys
import time
from typing import Callable, ContextManager, Dict, Iterator, List

import sandprof

MIB = 1 << 20
kept: List[object] = []


def allocate(mebibytes: int) -> object:
    if "small" in sys.argv:
        return [b"%199d" % i for i in range(mebibytes * MIB // 248)]
    return b"x" * (mebibytes * MIB)


def keeper() -> None:
    kept.append(allocate(5))


def borrower() -> None:
    borrowed = allocate(30)
    time.sleep(0.1)
    del borrowed


def thinker() -> None:
    end = time.process_time() + 0.1
    while time.process_time() < end:
        sum(range(10_000))


@contextlib.contextmanager
def by_command(name: str) -> Iterator[None]:
    subprocess.run(["sandprof-agent", "mark", "begin", "tool", name], check=True)
    yield
    subprocess.run(["sandprof-agent", "mark", "end", "tool", name], check=True)


@contextlib.contextmanager
def by_socket(name: str) -> Iterator[None]:
    with socket.socket(socket.AF_UNIX) as agent:
        agent.connect("\0" + os.environ.get("SANDPROF_AGENT", "@sandprof")[1:])
        agent.sendall(f"begin tool {name}\n".encode())
        assert agent.recv(99) == b"ok\n"
        yield
        agent.sendall(f"end tool {name}\n".encode())
        assert agent.recv(99) == b"ok\n"


def main() -> None:
    ways: Dict[str, Callable[[str], ContextManager[object]]]
    ways = {"command": by_command, "helper": sandprof.tool, "socket": by_socket}
    truth: Dict[str, float] = collections.defaultdict(float)
    for _ in range(int(sys.argv[2])):
        for tool in (keeper, borrower, thinker):
            with ways[sys.argv[1]](tool.__name__):
                cpu, wall = time.process_time(), time.monotonic()
                tool()
                truth[tool.__name__ + " cpu"] += time.process_time() - cpu
                truth[tool.__name__ + " wall"] += time.monotonic() - wall
    with open("truth", "w") as file:
        json.dump(truth, file)


main()
