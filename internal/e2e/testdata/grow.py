"""grow.py MIB: take memory step by step, and die of SIGKILL on reaching that much."""

import os
import signal
import sys

from burn import burn


def grow(mebibytes: int) -> None:
    held = []
    for _ in range(mebibytes):
        held.append(b"x" * (1 << 20))
        burn(0.01)
    os.kill(os.getpid(), signal.SIGKILL)


grow(int(sys.argv[1]))
