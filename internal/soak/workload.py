"""workload.py SEED: do all kinds of work until stdin closes. After each, tell stderr what the agent holds."""

from __future__ import annotations

import contextlib
import os
import random
import select
import subprocess
import sys
import threading
import time

import sandprof

chance = random.Random(sys.argv[1])


def burn(seconds: float) -> None:
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(2000))


def fresh_name() -> str:
    """Whatever the agent keeps by name must not grow with these."""
    return f"n{chance.getrandbits(40):x}"


def new_code() -> None:
    for _ in range(10):
        name = fresh_name()
        exec(compile(f"def {name}(): burn(0.008)\n{name}()", f"/generated/{name}.py", "exec"), {"burn": burn})


def threads() -> None:
    def live() -> None:
        burn(0.003)
        time.sleep(0.3)

    crowd = [threading.Thread(target=live) for _ in range(20)]
    for thread in crowd:
        thread.start()
    for thread in crowd:
        thread.join()


def new_program() -> None:
    path = f"./{fresh_name()}"
    with open(path, "w") as script:
        script.write("#!/bin/sh\nfor i in 1 2 3; do env -i; done; sleep 0.1\n")
    os.chmod(path, 0o755)
    subprocess.run([path], check=True)
    os.remove(path)


def python_child() -> None:
    subprocess.run([sys.executable, "-c", "sum(range(3_000_000))"], check=True)


def native_child() -> None:
    subprocess.run("head -c 20000000 /dev/zero | sha256sum >/dev/null", shell=True, check=True)


def memory() -> None:
    held = [b"x" * 4000 for _ in range(chance.randrange(2000, 10_000))]
    time.sleep(0.3)
    held.clear()


def open_files(pid: int) -> list[str]:
    files = []
    for descriptor in os.listdir(f"/proc/{pid}/fd"):
        with contextlib.suppress(FileNotFoundError):  # closed since the listing
            files.append(os.readlink(f"/proc/{pid}/fd/{descriptor}"))
    return files


def agent_holds() -> tuple[int, int, int]:
    """Return the memory, other descriptors and perf events of the three ancestors, which are the agent's processes."""
    size, files, pid = 0, [], os.getppid()
    for _ in range(3):
        with open(f"/proc/{pid}/status") as file:
            status = {line.split(":")[0]: line.split()[1:] for line in file}
        size += 1024 * int((status.get("RssAnon") or status["VmRSS"])[0])  # gVisor has only the second
        files += open_files(pid)
        pid = int(status["PPid"][0])
    events = files.count("anon_inode:[perf_event]")
    return size, len(files) - events, events


while True:
    with sandprof.tool(fresh_name()):
        chance.choice([new_code, threads, new_program, python_child, native_child, memory])()
    if select.select([sys.stdin], [], [], chance.uniform(1, 3))[0]:
        break
    os.write(2, b"holds %d %d %d\n" % agent_holds())
