"""together.py COUNT: hold 30 MiB, wait until COUNT copies do, and work while they all still live."""

import glob
import os
import sys
import time

from burn import burn


def meet(stage: str) -> None:
    os.mkdir(f"{stage}-{os.getpid()}")
    while len(glob.glob(f"{stage}-*")) < int(sys.argv[1]):
        time.sleep(0.1)


held = b"x" * (30 << 20)
meet("holding")
burn(0.7)
meet("finished")
