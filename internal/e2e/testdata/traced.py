"""Works in two tools, of which one names a trace of its own, and outside both."""

import time

import sandprof


def spin(seconds: float) -> None:
    end = time.process_time() + seconds
    while time.process_time() < end:
        sum(range(2000))


def search() -> None:
    spin(0.3)


def 计算() -> None:
    spin(0.3)


with sandprof.phase("acting"), sandprof.tool("search"):
    search()
with sandprof.checkpoint():
    pass
with sandprof.tool("count", traceparent="00-22222222222222222222222222222222-2222222222222222-01"):
    计算()
spin(0.1)
raise SystemExit(3)
