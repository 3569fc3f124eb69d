"""spike.py MIB SECONDS: between two idle stretches, hold that much memory for that long."""

import os
import sys
import time

from burn import leave

with open("/proc/self/statm") as statm:
    leave("truth", idle_rss=int(statm.read().split()[1]) * os.sysconf("SC_PAGE_SIZE"))
time.sleep(3)
spike = b"x" * (int(sys.argv[1]) << 20)
time.sleep(float(sys.argv[2]))
del spike
time.sleep(1.5)
