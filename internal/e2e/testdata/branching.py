"""Works, waits to be checkpointed, and then does what the file `orders` says in each restored copy.

Usage: branching.py busy|idle [announce]. Each copy leaves its own CPU clock in a file.
"""

import json
import os
import subprocess
import sys
import time


def spin(seconds: float) -> None:
    end = time.process_time() + seconds
    while time.process_time() < end:
        sum(range(20_000))


def past() -> None:
    spin(1)


def left() -> None:
    spin(0.7)


def right() -> None:
    ballast = b"x" * (96 << 20)
    spin(1.4)
    del ballast


def linger(busy: bool) -> dict[str, float]:
    """Waits for orders, and returns the CPU clock as it was at the last moment without them."""
    before = time.process_time()
    while not os.path.exists("orders"):
        before = time.process_time()
        if busy:
            spin(0.01)
        else:
            time.sleep(0.1)
    return {"past": before}


def main() -> None:
    past()
    if "announce" in sys.argv:
        subprocess.run(["sandprof-agent", "mark", "event", "checkpoint"], check=True)
    print("waiting", file=sys.stderr, flush=True)
    truth = linger(sys.argv[1] == "busy")
    with open("orders") as file:
        name = file.read()
    print("ordered", file=sys.stderr, flush=True)
    {"left": left, "right": right}[name]()
    truth["own"] = time.process_time() - truth["past"]
    times = os.times()
    truth["past"] += times.children_user + times.children_system
    with open(name, "w") as file:
        json.dump(truth, file)


main()
