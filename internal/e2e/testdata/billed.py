"""A task with two tools and model calls, whose costs add up to $0.75."""

import time

import sandprof


def spin(seconds: float) -> None:
    until = time.process_time() + seconds
    while time.process_time() < until:
        sum(range(1000))


@sandprof.wait("model")
def ask() -> None:
    time.sleep(0.3)
    sandprof.add_cost(0.25)


with sandprof.tool("dear"):
    spin(0.45)
ask()
with sandprof.wait("model") as call:
    call.add_cost(0.375)
    call.add_cost(float("nan"))
with sandprof.tool("cheap"):
    spin(0.15)
sandprof.add_cost(0.125)
