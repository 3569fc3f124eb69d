"""Marks calls that are hard to tell apart. Usage: crowd.py quick|socket|threads|saw|reuse|shell."""

import os
import socket
import sys
import threading
import time
from typing import Callable, List

import sandprof

MIB = 1 << 20
kept: List[object] = []


def small(count: int) -> List[bytes]:
    return [b"%99d" % i for i in range(count)]


def quick() -> None:
    for _ in range(400):
        with sandprof.tool("keeper"):
            kept.append(small(500))
        with sandprof.tool("borrower"):
            small(3000)


def by_socket() -> None:
    agent = socket.socket(socket.AF_UNIX)
    agent.connect("\0" + os.environ["SANDPROF_AGENT"][1:])
    for _ in range(20_000):
        for verb in (b"begin", b"end"):
            agent.sendall(verb + b" tool quick\n")
            assert agent.recv(99) == b"ok\n"


def together(*works: Callable[[], None]) -> None:
    threads = [threading.Thread(target=work) for work in works]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def overlap(period: int) -> None:
    """One thread keeps 1 MiB a call, and frees all after so many. The other's calls always overlap those."""
    turn = threading.Barrier(2)

    def calls(name: str) -> None:
        for call in range(44):
            with sandprof.tool(name):
                turn.wait()
                if name == "keeper":
                    kept[:] = [*kept, b"x" * MIB] if call % period else []
                turn.wait()

    together(lambda: calls("keeper"), lambda: calls("bystander"))


def reuse() -> None:
    shared, start = sandprof.tool("shared"), threading.Barrier(8)

    def calls() -> None:
        start.wait()
        for _ in range(50):
            with shared, shared:
                time.sleep(0.001)

    together(*[calls] * 8)


def shell() -> None:
    for _ in range(8):
        os.system("sandprof-agent mark begin tool 'keep; er' >/dev/null 2>&1 || true")
        kept.append(b"x" * (5 * MIB))
        os.system("sandprof-agent mark end tool 'keep; er'")


def threads() -> None:
    overlap(99)


def saw() -> None:
    overlap(9)


{"quick": quick, "socket": by_socket, "threads": threads, "saw": saw, "reuse": reuse, "shell": shell}[sys.argv[1]]()
