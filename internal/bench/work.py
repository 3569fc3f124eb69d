"""work.py busy|idle DEPTH SECONDS: compute or sleep at the top of a stack that deep, for that long."""

import os
import signal
import sys
import time


def add(count: int) -> int:
    total = 0
    for number in range(count):
        total += number
    return total


def multiply(count: int) -> int:
    product = 1
    for number in range(count):
        product = product * number % 1009
    return product


def work() -> None:
    print("ready", os.getpid(), flush=True)
    signal.setitimer(signal.ITIMER_REAL, float(sys.argv[3]))
    # The loop makes no system call, so that under gVisor it gives the Sentry no work.
    while sys.argv[1] == "busy":
        add(7000)
        multiply(3000)
    time.sleep(3600)


def descend(levels: int) -> None:
    if levels > 1:
        descend(levels - 1)
    else:
        work()


signal.signal(signal.SIGALRM, lambda *_: sys.exit())
descend(int(sys.argv[2]) - 3)  # The module, work and its callee make up the rest.
