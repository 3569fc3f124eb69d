"""Spends some CPU-seconds in NumPy's sort, in its BLAS and in plain Python, and writes the true split."""

import json
import sys
import time
from collections.abc import Callable

import numpy

values = numpy.random.default_rng(1).random(200_000)


def sorting() -> None:
    numpy.sort(values, kind="heapsort")


def multiplying() -> None:
    square = values[:160_000].reshape(400, 400)
    numpy.dot(square, square)


def counting() -> None:
    sum(range(1_000_000))


def spend(function: Callable[[], None], seconds: float) -> float:
    start = time.process_time()
    while time.process_time() - start < seconds:
        function()
    return time.process_time() - start


total = float(sys.argv[1])
split = {f.__name__: spend(f, share * total) for f, share in ((sorting, 0.5), (multiplying, 0.3), (counting, 0.2))}
with open("split", "w") as file:
    json.dump(split, file)
