"""Tries one move at a time. After each it waits to be checkpointed, and every restored copy is given another move."""

import os
import time

import sandprof

state: "list[bytes]" = []


@sandprof.tool()
def try_move(move: int) -> int:
    state.append(bytes([move]) * (move * 16 << 20))
    return sum(n * n % (move + 6) for n in range(move * 3_000_000)) % 100


def await_move(depth: int, score: int) -> str:
    # This returns once the profile so far is exported, so a branch that is never restored is kept too.
    sandprof.event("checkpoint", f"depth {depth}")
    with open("score.part", "w") as file:
        file.write(str(score))
    os.rename("score.part", "score")
    with sandprof.wait("orders"):
        while not os.path.exists(f"move-{depth}"):
            time.sleep(0.05)
    sandprof.event("restore", f"depth {depth}")
    with open(f"move-{depth}") as file:
        return file.read()


depth, move = 0, "2"
while move != "stop":
    move = await_move(depth, try_move(int(move)))
    depth += 1
