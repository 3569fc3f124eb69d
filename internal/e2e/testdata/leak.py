"""Leaks from one function and churns in another. Usage: leak.py SECONDS [trace|fork|thread|own]."""

import os
import subprocess
import sys
import threading
import time
import tracemalloc
from typing import List


class Cache:
    def __init__(self) -> None:
        self.entries: List[bytes] = []

    def remember(self) -> None:
        self.entries.append(b"x" * 200_000)


def churn() -> int:
    return len([str(i) for i in range(300)])


def work(seconds: float) -> None:
    cache, start = Cache(), time.monotonic()
    caches.append(cache)
    while time.monotonic() < start + seconds:
        while len(cache.entries) < 40 * (time.monotonic() - start):
            cache.remember()
        for _ in range(10):
            churn()
        time.sleep(0.02)


caches: List[Cache] = []
seconds = float(sys.argv[1])
if "trace" in sys.argv:
    subprocess.run(["sandprof-agent", "trace", "--for", "1m"], check=True)
if "thread" in sys.argv:
    threading.Thread(target=time.sleep, args=(999,), daemon=True).start()
if "own" in sys.argv:
    assert not tracemalloc.is_tracing()
    tracemalloc.start(3)
    work(seconds)
    assert tracemalloc.get_traceback_limit() == 3 and tracemalloc.take_snapshot().traces
elif "fork" not in sys.argv or os.fork() == 0:
    work(seconds)
else:
    sys.exit(os.wait()[1])
