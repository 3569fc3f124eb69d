"""Kill the sampler, which is this process's grandparent, and then use the streams and exit with 7."""

from __future__ import annotations

import os
import signal
import sys
import time

from burn import burn


def status(pid: int) -> tuple[str, str, int]:
    """Return a process's name, state and parent."""
    try:
        with open(f"/proc/{pid}/stat") as stat:
            name, rest = stat.read().split("(", 1)[1].rsplit(")", 1)
    except (OSError, IndexError):
        return "", "Z", 0
    state, parent = rest.split()[:2]
    return name, state, int(parent)


burn(0.3)
sampler = status(os.getppid())[2]
if status(sampler)[0] != "sandprof-sample":
    sys.exit(f"the grandparent is {status(sampler)}")
os.kill(sampler, signal.SIGKILL)
while status(sampler)[1] != "Z":
    time.sleep(0.01)
burn(0.3)
print("the sampler is dead", flush=True)
print(input())
sys.exit(7)
