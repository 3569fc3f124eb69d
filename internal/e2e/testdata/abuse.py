"""Sends what no helper would, and leaves in the file "truth" how many lines should be refused."""

import json
import os
import socket

import sandprof

MALFORMED = [
    b"nonsense",
    b"begin",
    b"begin gadget x",
    b"end tool never-begun",
    b"begin tool x\tat",
    b"begin tool x\tcpu=-1",
]
MALFORMED += [b"\xff\x00\xfe", b"begin tool " + b"x" * 200_000]

with socket.socket(socket.AF_UNIX) as agent, agent.makefile("rb") as answers:
    agent.connect("\0" + os.environ["SANDPROF_AGENT"][1:])
    for line in MALFORMED:
        agent.sendall(line + b"\n")
        assert answers.readline().startswith(b"error "), line
    for text in ("begin tool sound \N{CHECK MARK}\tlater=1\r", "end tool sound \N{CHECK MARK}"):
        agent.sendall(text.encode() + b"\n")
        assert answers.readline() == b"ok\n", text
with sandprof.tool("y" * 10_000), sandprof.tool("two\nlines"):
    pass
for number in range(3000):
    with sandprof.tool(f"name {number}"):
        pass
with open("truth", "w") as file:
    json.dump({"refused": len(MALFORMED), "calls": 3003}, file)
