"""watched.py readable|unreadable: work on a line of input, as a process that the agent did not start."""

import ctypes
import sys
import time

from burn import burn, leave

PR_SET_DUMPABLE, PR_SET_PTRACER, ANY_PROCESS = 4, 0x59616D61, -1

prctl = ctypes.CDLL(None).prctl
if sys.argv[1] == "readable":
    prctl(PR_SET_PTRACER, ctypes.c_long(ANY_PROCESS), 0, 0, 0)
else:
    prctl(PR_SET_DUMPABLE, ctypes.c_long(0), 0, 0, 0)
print("started", flush=True)
input()
before = time.process_time()
burn(2)
leave("truth", watched=time.process_time() - before, cpu=time.process_time())
print("worked", flush=True)
sys.stdin.read()
