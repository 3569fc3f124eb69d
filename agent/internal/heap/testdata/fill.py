"""Fills 64 MiB with small objects, keeps one in so many, prints pymalloc's own count, and waits."""

import os
import re
import sys
import tempfile

objects = [b"%167d" % i for i in range((64 << 20) // 208)][:: -int(sys.argv[1])]
with tempfile.TemporaryFile() as log:
    os.dup2(log.fileno(), 2)
    sys._debugmallocstats()
    log.seek(0)
    found = re.search(rb"bytes in allocated blocks *= *([\d,]+)", log.read())
print(0, found.group(1).decode().replace(",", "") if found else 0, flush=True)
sys.stdin.read()
