"""A short burst: load much, say so, answer one question, and exit. The report weighs the start against the task."""

import importlib
import sys

import sandprof

LIBRARIES = (
    "asyncio csv decimal email.mime.multipart http.server json logging.handlers sqlite3 unittest xml.dom.minidom"
)


def build_table(limit: int) -> "list[int]":
    """Stands for a model or an index that is loaded on every start."""
    divisors = [0] * limit
    for number in range(1, limit):
        for multiple in range(number, limit, number):
            divisors[multiple] += 1
    return divisors


with sandprof.phase("start"):
    for library in LIBRARIES.split():
        importlib.import_module(library)
    table = build_table(600_000)
sandprof.ready()

with sandprof.tool("answer"):
    limit = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
    print(f"Below {limit}, {max(range(limit), key=table.__getitem__)} has the most divisors.")
