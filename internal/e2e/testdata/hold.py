"""hold.py MIB FORKS: hold memory, shared with that many forks, until the input ends."""

import os
import sys

heap = b"x" * (int(sys.argv[1]) << 20)
# Through a view, since a change to the count of references makes gVisor copy up to 2 MiB around it.
pages = memoryview(heap)[::4096]
children = []
for _ in range(int(sys.argv[2])):
    children.append(os.fork())
    if children[-1] == 0:
        # gVisor counts a page in a process's RSS only once that process has touched it.
        sum(pages)
        os.read(0, 1)
        os._exit(0)
print("holding", flush=True)
os.read(0, 1)
for child in children:
    os.waitpid(child, 0)
