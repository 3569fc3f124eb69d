"""Spins, keeps 30 MiB, and with an argument writes tracemalloc's snapshot and statistics."""

import sys
import time
import tracemalloc


def hold() -> bytearray:
    return bytearray(30 << 20)


def spin() -> None:
    until = time.process_time() + 0.3
    while time.process_time() < until:
        pass


if sys.argv[1:]:
    tracemalloc.start(8)
kept = hold()
if sys.argv[1:]:
    snapshot = tracemalloc.take_snapshot()
    snapshot.dump(sys.argv[1])
    print(*snapshot.statistics("lineno"), sep="\n")
else:
    spin()
