"""exhaust.py MOST: fork until that fails or there are MOST children, work in that state, and exit with 5."""

import os
import sys

from burn import burn

release, hold = os.pipe()
children: "list[int]" = []


def fill() -> bool:
    """Return whether the limit stopped it."""
    while len(children) < int(sys.argv[1]):
        try:
            children.append(os.fork())
        except BlockingIOError:
            return True
        if children[-1] == 0:
            os.close(hold)
            os.read(release, 1)
            os._exit(0)
    return False


print("reached the limit" if fill() else "found no limit", flush=True)
# Long enough for the agent to sample, close windows and collect garbage with no thread to spare.
for _ in range(20):
    burn(0.1)
    fill()
os.close(hold)
for child in children:
    os.waitpid(child, 0)
print("done")
sys.exit(5)
