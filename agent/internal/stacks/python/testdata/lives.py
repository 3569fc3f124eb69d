"""Goes through the change that its argument names, a step for each line of input."""

import ctypes
import importlib
import os
import sys
import threading
from typing import Callable, Dict


def wait() -> None:
    os.write(1, b"%d\n" % threading.get_native_id())
    os.read(0, 1)


def first() -> None:
    wait()


def second() -> None:
    wait()


def threads() -> None:
    """Each thread is likely to get the state and the pthread_t of the one before."""
    while True:
        for target in (first, second):
            thread = threading.Thread(target=target)
            thread.start()
            thread.join()


def forks() -> None:
    def fork() -> None:
        if os.fork() == 0:
            second()
        os.wait()

    threading.Thread(target=fork).start()


def execs() -> None:
    wait()
    os.execv(sys.executable, [sys.executable, __file__, "second"])


def hides() -> None:
    set_dumpable = 4
    wait()
    ctypes.CDLL(None).prctl(set_dumpable, 0, 0, 0, 0)
    wait()


def subinterpreter() -> None:
    wait()
    module = importlib.import_module("_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters")
    source = f"import os\ndef inside(): os.write(1, b'{os.getpid()}\\n'); os.read(0, 1)\ninside()"
    module.run_string(module.create(), source)
    second()


MODES: Dict[str, Callable[[], None]] = {
    f.__name__: f for f in (first, second, threads, forks, execs, hides, subinterpreter)
}
MODES[sys.argv[1]]()
