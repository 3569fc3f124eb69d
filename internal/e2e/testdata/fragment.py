"""Fills 200 MiB with objects of one size, and keeps one in so many.

Usage: fragment.py BYTES ONE_IN [thread|busy]. The file "truth" gets the bytes that are still in use.
"""

import json
import sys
import threading
import time
from typing import List

size, one_in = int(sys.argv[1]), int(sys.argv[2])
kept: List[bytes] = []
# Both allocators round up to 16 bytes, and malloc adds a header of 8.
footprint = (sys.getsizeof(b"x" * size) + (8 if size > 479 else 0) + 15) // 16 * 16


def fill() -> None:
    objects = [bytes([i % 256]) * size for i in range((200 << 20) // (footprint + 8))]
    kept.extend(objects[::-one_in])


if "thread" in sys.argv:
    thread = threading.Thread(target=fill)
    thread.start()
    thread.join()
else:
    fill()
with open("truth", "w") as file:
    json.dump({"live": len(kept) * (footprint + 8)}, file)
end = time.monotonic() + 2
while time.monotonic() < end:
    time.sleep(0 if "busy" in sys.argv else 2)
