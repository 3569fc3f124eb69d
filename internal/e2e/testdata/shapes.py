"""Calls one tool for some seconds, while memory takes a shape. Usage: shapes.py flat|plateau|sawtooth SEED."""

import random
import sys
import time
from typing import List

import sandprof

shape, chance = sys.argv[1], random.Random(sys.argv[2])
kept: List[bytes] = []
for call in range(60):
    with sandprof.tool(shape):
        scratch = b"x" * chance.randrange(8 << 20)
        if shape == "sawtooth" and call % 13 == 12:
            kept.clear()
        elif shape == "sawtooth" or (shape == "plateau" and call < 20):
            kept.append(b"x" * chance.randrange(3 << 20, 6 << 20))
        del scratch
    time.sleep(0.1)
