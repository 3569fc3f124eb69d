"""Spends some CPU-seconds in NumPy's sort, in its BLAS and in plain Python, and writes the true split."""

import json
import sys
import time
from collections.abc import Callable

import numpy  # type: ignore[import-not-found, unused-ignore]

values = numpy.random.default_rng(1).random(200_000)


def sorting(end: float) -> None:
    while time.process_time() < end:
        numpy.sort(values, kind="heapsort")


def multiplying(end: float) -> None:
    square = values[:160_000].reshape(400, 400)
    while time.process_time() < end:
        numpy.dot(square, square)


def counting(end: float) -> None:
    while time.process_time() < end:
        sum(range(1_000_000))


def spend(function: Callable[[float], None], seconds: float) -> float:
    start = time.process_time()
    function(start + seconds)
    return time.process_time() - start


total = float(sys.argv[1])
split = {f.__name__: spend(f, share * total) for f, share in ((sorting, 0.5), (multiplying, 0.3), (counting, 0.2))}
with open("split", "w") as file:
    json.dump(split, file)
