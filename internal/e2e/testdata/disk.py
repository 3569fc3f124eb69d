"""disk.py MIB [COMMAND...]: write that much to storage, read it back, leave the kernel's counts, and run a command."""

import os
import subprocess
import sys

from burn import leave

with open("data", "w+b", buffering=0) as data:
    for _ in range(int(sys.argv[1])):
        data.write(b"x" * (1 << 20))
    os.fsync(data.fileno())
    data.seek(0)
    while data.read(1 << 20):
        pass
with open("/proc/self/io") as counts:
    leave("truth", **{name.rstrip(":"): int(value) for name, value in map(str.split, counts)})
if sys.argv[2:]:
    subprocess.run(sys.argv[2:], check=True)
