"""The workload of a sample. It marks each kind of call, and makes the ring merge its first windows."""

import hashlib
import os
import subprocess
import time
from pathlib import Path

held: list[bytes] = []


def agent(*words: str) -> None:
    subprocess.run(["sandprof-agent", *words], check=True)


def flush() -> None:
    """Ignores the status, since one export is meant to fail."""
    subprocess.run(["sandprof-agent", "flush"], check=False)


def burn(seconds: float) -> None:
    end = time.process_time() + seconds
    while time.process_time() < end:
        sum(range(1000))


def many_functions() -> None:
    """Gives one window more stacks than fit in a line of a log."""
    for number in range(64):
        name = "step_" + hashlib.sha256(bytes([number])).hexdigest()
        scope = {"burn": burn}
        exec(compile(f"def {name}(): burn(0.015)", "/app/steps.py", "exec"), scope)  # noqa: S102
        scope[name]()  # type: ignore[call-arg]


def call(kind: str, name: str) -> None:
    agent("mark", "begin", kind, name)
    held.append(os.urandom(1 << 20))
    burn(0.05)
    agent("mark", "end", kind, name)
    flush()


def crowd_the_ring(folder: Path) -> None:
    """Claims the room that is left in a ring of the least size, while the agent begins a segment."""
    block, limit = 4 << 10, 180 << 10
    used = sum(-(-int(file.name.split("-")[3]) // block) * block for file in folder.glob("*.spw"))
    claim = folder / f"{100:010}-pack-claim-{limit - used}-{limit - used}.spw"
    claim.touch()
    agent("mark", "event", "checkpoint", "first")
    call("tool", 'naïve "search"')
    claim.unlink()


agent("mark", "event", "ready")
agent("trace", "--for", "2s")
agent("mark", "begin", "phase", "build")
for _ in range(3):
    call("tool", "compile")
agent("mark", "run", "tool", "shell", "--", "sh", "-c", "i=0; while [ $i -lt 30000 ]; do i=$((i+1)); done")
agent("mark", "end", "phase", "build")
agent("mark", "begin", "wait", "model")
time.sleep(2)
agent("mark", "end", "--cost", "0.25", "wait", "model")
many_functions()
flush()
print("the workload's own line", flush=True)
crowd_the_ring(Path("ring"))
agent("mark", "event", "checkpoint", "second")
raise SystemExit(3)
