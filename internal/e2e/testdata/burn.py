"""burn.py [SECONDS [rest]]: use that much CPU and rest, or go on until the file "stop" appears."""

import json
import os
import sys
import time


def burn(seconds: float) -> None:
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        for _ in range(100_000):
            pass


def leave(path: str, **figures: float) -> None:
    """Write ground truth where the test will look for it."""
    with open(path, "w") as file:
        json.dump(figures, file)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        burn(float(sys.argv[1]))
        if "rest" in sys.argv:
            time.sleep(0.6)
    else:
        burn(0.3)
        print("burning", flush=True)
        while not os.path.exists("stop"):
            burn(0.05)
