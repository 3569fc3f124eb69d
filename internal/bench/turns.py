"""turns.py CPU OFFSET: after OFFSET seconds, compute for CPU seconds in every ten, until SIGTERM."""

import signal
import sys
import time

PERIOD = 10


def turn(seconds: float) -> None:
    end = time.process_time() + seconds
    while time.process_time() < end:
        sum(number * number for number in range(5000))


signal.signal(signal.SIGTERM, lambda *_: sys.exit())
print("ready", flush=True)
cpu, offset = map(float, sys.argv[1:])
time.sleep(offset if cpu else 3600)
while True:
    turn(cpu)
    time.sleep(PERIOD - cpu)
