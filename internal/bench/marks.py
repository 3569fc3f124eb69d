"""marks.py SECONDS: make 1,000 marks a second, half under new names, and print their number and mean microseconds."""

import sys
import time

import sandprof

sandprof.ready()
print("ready", flush=True)
calls, spent, start = 0, 0.0, time.monotonic()
while calls < 500 * float(sys.argv[1]):
    name = f"tool {calls % 2 * calls}"
    before = time.perf_counter()
    with sandprof.tool(name):
        pass
    spent += time.perf_counter() - before
    calls += 1
    time.sleep(max(start + calls / 500 - time.monotonic(), 0))
print(2 * calls, 1e6 * spent / (2 * calls))
