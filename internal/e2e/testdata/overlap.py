"""Marks calls that nest and overlap. Each spins for a time that its name tells."""

import asyncio
import os
import threading
import time

import sandprof


def spin(seconds: float) -> None:
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(2000))


@sandprof.tool()
def thread_300() -> None:
    spin(0.3)


@sandprof.tool
def thread_900() -> None:
    spin(0.9)


async def task(name: str, done: asyncio.Event) -> None:
    async with sandprof.tool(name):
        await done.wait()


async def tasks() -> None:
    done = asyncio.Event()
    both = asyncio.gather(task("task_a", done), task("task_b", done))
    await asyncio.sleep(0.01)
    spin(0.6)
    done.set()
    await both


with sandprof.phase("nesting"), sandprof.tool("outer_200"):
    spin(0.2)
    with sandprof.tool("inner_400"):
        spin(0.4)
with sandprof.phase("overlapping"):
    threads = [threading.Thread(target=work) for work in (thread_300, thread_900)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    asyncio.run(tasks())
with sandprof.wait("model"):
    spin(0.5)
if os.fork() == 0:
    sandprof.begin("tool", "unclosed_300")
    spin(0.3)
    os._exit(0)
os.wait()
time.sleep(1.5)
