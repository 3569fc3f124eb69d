"""split.py [with-anomalies]: divide CPU about 50:30:20 until the file "stop" appears, beside a sleeping thread."""

import os
import random
import sys
import threading
import time

from burn import leave


def first(steps: int) -> None:
    for _ in range(steps):
        pass


def second(steps: int) -> None:
    for _ in range(steps):
        pass


def third(steps: int) -> None:
    for _ in range(steps):
        pass


def sleeper() -> None:
    while True:
        time.sleep(1)


threading.Thread(target=sleeper, daemon=True).start()
random.seed(1)
spent = {"first": 0.0, "second": 0.0, "third": 0.0}


def timed(name: str, steps: int) -> None:
    before = time.thread_time()
    globals()[name](steps)
    spent[name] += time.thread_time() - before


next_anomaly = 3.0
ballast = b""
while not os.path.exists("stop"):
    # Turns are of random length, to stay out of step with the sampler, and several samples
    # long even at a low rate, so that chance alone cannot move a share by five points.
    for name, weight in (("first", 5), ("second", 3), ("third", 2)):
        timed(name, weight * random.randrange(1_000_000, 3_000_000))
    if "with-anomalies" in sys.argv and time.thread_time() > next_anomaly:
        # The rate rises just as third runs, so a profile of sample counts would favour it.
        time.sleep(0.3)
        ballast = b"" if ballast else b"x" * (64 << 20)
        timed("third", 20_000_000)
        next_anomaly = time.thread_time() + 3
leave("truth", cpu=time.process_time(), **spent)
