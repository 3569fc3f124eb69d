"""Obey each line of input. After each, tell stderr its result and the kernel's count of all CPU so far."""

from __future__ import annotations

import mmap
import os
import resource
import signal
import subprocess
import sys
import threading
import time
from functools import partial
from typing import Callable


def cpu() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def burn(milliseconds: int) -> int:
    end = time.thread_time() + milliseconds / 1000
    while time.thread_time() < end:
        for _ in range(10_000):
            pass
    return milliseconds


def say(number: int) -> int:
    os.write(1, b"said %d\n" % number)
    return number


def flush(patience: int) -> int:
    """Return 1 if every export has what came before."""
    try:
        done = subprocess.run(["sandprof-agent", "flush"], stderr=subprocess.DEVNULL, timeout=patience / 1000)
    except subprocess.TimeoutExpired:
        return 0
    return int(done.returncode == 0)


def threads(count: int) -> int:
    threading.stack_size(64 << 10)
    # A lock each, since thousands that wake at once fight over the interpreter for minutes.
    gates = [threading.Lock() for _ in range(count)]
    crowd = [threading.Thread(target=gate.acquire) for gate in gates if gate.acquire()]
    for thread in crowd:
        thread.start()
    burn(150)
    alive = threading.active_count() - 1
    for gate, thread in zip(gates, crowd):
        gate.release()
        thread.join()
    return alive


def mappings(count: int) -> int:
    # Neighbours differ in protection, or the kernel would join them.
    both = mmap.PROT_READ, mmap.PROT_READ | mmap.PROT_WRITE
    held = [mmap.mmap(-1, 4096, mmap.MAP_PRIVATE, both[i % 2]) for i in range(count)]
    for mapping in held[1::2]:
        mapping[0] = 1
    burn(200)
    return 2 * sum(mapping[0] for mapping in held[1::2])


def storm(count: int) -> int:
    loop = f"i=0; while [ $i -lt {count} ] && env -i; do i=$((i + 1)); done; echo $i"
    return int(subprocess.check_output(["sh", "-c", loop]))


def child(work: Callable[[], object]) -> tuple[int, int]:
    """Return the pid and the wait status of a fork."""
    pid = os.fork()
    if pid == 0:
        work()
        os._exit(0)
    return os.waitpid(pid, 0)


def reuse(count: int) -> int:
    """Give one pid to Pythons and to other programs in turn. It needs a PID namespace of its own."""

    def sleep() -> None:
        os.execvp("sleep", ["sleep", "0.03"])

    wanted, _ = child(lambda: burn(40))
    reused = 0
    while reused < count:
        with open("/proc/sys/kernel/ns_last_pid", "w") as last:
            last.write(str(wanted - 1))
        pid, status = child(partial(burn, 10 + 7 * reused) if reused % 2 else sleep)
        if status != 0:
            return -status
        # A new thread of the agent's may have taken it.
        wanted, reused = pid, reused + (pid == wanted)
    return reused


def grow(mebibytes: int) -> int:
    held = []
    for _ in range(mebibytes):
        held.append(b"x" * (1 << 20))
        burn(4)
    return len(held)


def outgrow(mebibytes: int) -> int:
    """Return the wait status of a child that takes that much memory."""
    return child(lambda: grow(mebibytes))[1]


def stat(pid: int) -> tuple[str, str, int]:
    """Return a process's name, state and parent."""
    try:
        with open(f"/proc/{pid}/stat") as file:
            name, rest = file.read().split("(", 1)[1].rsplit(")", 1)
    except (OSError, IndexError):
        return "", "Z", 0
    state, parent = rest.split()[:2]
    return name, state, int(parent)


def kill(generations: int) -> int:
    """Kill the parent, which is the keeper, or the grandparent, which is the sampler, while a flush is under way."""
    pid = os.getppid() if generations == 1 else stat(os.getppid())[2]
    if stat(pid)[0] != ("sandprof-keeper", "sandprof-sample")[generations - 1]:
        sys.exit(f"the ancestor is {stat(pid)}")
    with subprocess.Popen(["sandprof-agent", "flush"], stderr=subprocess.DEVNULL) as flushing:
        burn(int(sys.argv[1]))
        os.kill(pid, signal.SIGKILL)
        flushing.kill()
    while stat(pid)[1] != "Z":
        time.sleep(0.01)
    return generations


for line in sys.stdin:
    order, number = line.split()
    result = int(number) if order == "exit" else globals()[order](int(number))
    os.write(2, f"did {order} {result} {cpu()}\n".encode())
    if order == "exit":
        os._exit(result)  # A normal exit would use CPU after the count.
