"""Loaded into every Python under sandprof-agent run. It must parse in all of them, Python 2 too.

It leaves behind a handler for SIGURG, by which the agent can start sandprof_session.py.
"""

import sys


def _set_up():
    # type: () -> None
    import os

    folder = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    sys.path_importer_cache.pop(folder, None)
    address = "\0" + os.environ.get("SANDPROF_AGENT", "")[1:]
    if sys.hexversion < 0x03080000 or sys.implementation.name != "cpython" or address == "\0":
        return

    signal, socket = __import__("_signal"), __import__("_socket")
    session = {"__name__": "sandprof_session", "address": address}  # type: dict[str, object]

    def called(*_):
        # type: (object) -> None
        try:
            if "called" not in session:
                path = os.path.join(folder, "sandprof_session.py")
                with open(path, "rb") as source:
                    exec(compile(source.read(), path, "exec"), session)
            session["called"]()  # type: ignore[operator]
        except Exception:
            pass

    def pause(original=signal.pause):
        # type: (object) -> None
        """Wait until a signal arrives."""
        # It is the one call that Python does not resume after a handler, so the agent's signal must wait.
        ours = [signal.SIGURG] if signal.getsignal(signal.SIGURG) is called else []
        before = signal.pthread_sigmask(signal.SIG_BLOCK, ours)
        try:
            original()  # type: ignore[operator]
        finally:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, set(ours) - before)

    if signal.getsignal(signal.SIGURG) != signal.SIG_DFL:
        return
    link = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
    try:
        link.connect(address)
        signal.signal(signal.SIGURG, called)
        for module in (signal, sys.modules.get("signal", signal)):
            vars(module)["pause"] = pause
        link.send(("py hello " + str(os.getpid()) + "\n").encode(), socket.MSG_NOSIGNAL)
    finally:
        link.close()


try:  # noqa: SIM105, since contextlib would be one more import
    _set_up()
except Exception:
    pass

# The user's own takes this one's place. If there is none, site expects the ImportError.
_this = sys.modules.pop("sitecustomize")
__import__("sitecustomize")
