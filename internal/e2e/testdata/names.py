"""Use CPU in functions and files whose names are not ASCII."""

import os
import time

SOURCE = """
def {name}():
    end = time.thread_time() + 0.4
    while time.thread_time() < end:
        for _ in range(100_000):
            pass
{name}()
"""

for name in ("café", "функция", "计算", "𠮷"):
    exec(compile(SOURCE.format(name=name), "ż💡.py", "exec"), {"time": time})
exec(compile(SOURCE.format(name="in_invalid_file"), os.fsdecode(b"bad\xff.py"), "exec"), {"time": time})
