"""Sleeps, reads a socket, awaits a lock in a second thread and computes. The seconds of each go to "split"."""

import contextlib
import json
import socket
import threading
import time
from collections.abc import Callable

spent: dict[str, float] = {}


def timed(step: Callable[[], object], clock: Callable[[], float] = time.monotonic) -> None:
    start = clock()
    step()
    spent[step.__name__] = spent.get(step.__name__, 0) + clock() - start


def compute() -> None:
    end = time.thread_time() + 0.3
    while time.thread_time() < end:
        sum(range(20000))


def nap() -> None:
    time.sleep(1.5)


def receive() -> None:
    near, far = socket.socketpair()
    near.settimeout(2.5)
    with near, far, contextlib.suppress(TimeoutError):
        near.recv(1)


def queue() -> None:
    with lock:
        pass


lock = threading.Lock()
for _ in range(2):
    timed(compute, time.thread_time)
    timed(nap)
    with lock:
        second = threading.Thread(target=timed, args=(queue,))
        second.start()
        timed(compute, time.thread_time)
        timed(receive)
    second.join()
with open("split", "w") as out:
    json.dump(spent, out)
