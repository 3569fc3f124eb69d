"""A long tool-using agent, with a sleep for its model. One tool leaks, and another only borrows.

Usage: agent.py [TURNS [MODEL_SECONDS]]
"""

import difflib
import mmap
import random
import subprocess
import sys
import time

import sandprof

MIB = 1 << 20
chance = random.Random(1)
pages: "dict[str, bytes]" = {}


@sandprof.wait("model")
def ask_model(seconds: float) -> str:
    time.sleep(seconds * chance.uniform(0.5, 1.5))
    return "".join(chance.choices("abcdefgh ", k=400))


@sandprof.tool()
def fetch_page(address: str) -> int:
    # No address comes twice, so this cache only ever grows.
    pages[address] = address.encode().ljust(3 * MIB)
    return len(pages[address])


@sandprof.tool()
def scan_data(size: int) -> int:
    with mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE) as data:
        while data.tell() < size:
            data.write(b"a row of data.\n\n" * 4096)
        return data.find(b"needle", 0)


@sandprof.tool()
def run_checks() -> None:
    subprocess.run([sys.executable, "-c", "assert sum(n * n for n in range(1_000_000)) > 0"], check=True)


def main(turns: int, model_seconds: float) -> None:
    sandprof.ready()
    plan = ""
    for turn in range(turns):
        with sandprof.phase("planning"):
            earlier, plan = plan, ask_model(model_seconds)
            difflib.SequenceMatcher(None, earlier, plan, autojunk=False).ratio()
        with sandprof.phase("acting"):
            fetch_page(f"page-{turn}")
            if turn % 3 == 1:
                scan_data(160 * MIB)
            if turn % 2:
                run_checks()
    print(f"Done after {turns} turns.")


main(int(sys.argv[1]) if len(sys.argv) > 1 else 40, float(sys.argv[2]) if len(sys.argv) > 2 else 0.6)
