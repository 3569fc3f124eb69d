"""Flood the output, partly with unfinished lines, from a great many different functions."""

import os
import random
import time

random.seed(1)
while time.thread_time() < 3:
    # Names that do not compress make the windows large.
    names = [f"f{random.getrandbits(160):x}" for _ in range(8)]
    source = "".join(f"def {caller}(): {callee}()\n" for caller, callee in zip(names, names[1:]))
    exec(f"{source}def {names[-1]}(): sum(range(100_000))\n{names[0]}()", {})
    os.write(1, random.choice([b"a line\n" * 500, b"unfinished " * 900, b'{"not": "ours"}\n', b'{"torn": "']))
