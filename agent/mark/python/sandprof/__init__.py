"""Marks tool calls, phases and waits for the sandprof agent.

    with sandprof.tool("search"):
        ...

    @sandprof.wait("model")
    async def ask(prompt): ...

Without an agent a mark does nothing. It never raises, and only a checkpoint waits.
This file needs no other, so it can be copied into a project as sandprof.py.
"""

from __future__ import annotations

import atexit
import collections
import contextlib
import contextvars
import functools
import inspect
import itertools
import os
import socket
import sys
import threading
import time
from typing import Any, Callable, Literal, TypeVar, cast

__all__ = ["Call", "Kind", "begin", "checkpoint", "event", "phase", "ready", "restore", "tool", "wait"]

Kind = Literal["tool", "phase", "wait", "checkpoint", "restore", "ready"]
_Function = TypeVar("_Function", bound=Callable[..., Any])

_BACKLOG_BYTES = 1 << 20
_RETRY_SECONDS, _EXIT_SECONDS, _CHECKPOINT_SECONDS = 1.0, 0.5, 5.0
# Past the agent's limit, so that a name that is too long is counted as such.
_NAME_CHARACTERS = 160
_CONTROLS = dict.fromkeys([*range(32), *range(127, 160)], " ")


class Call:
    """A stretch of time under a mark: a context manager, or a decorator that marks each call."""

    def __init__(self, kind: Kind, name: str = "") -> None:
        self.kind, self.name = kind, name
        self._id = self._pid = 0
        self._outer: Call | None = None

    def __enter__(self) -> Call:
        self._outer = _still_open(_innermost.get())
        if _link.is_up():
            number, parent = next(_ids), _still_open(self._outer, self.kind)
            fields = f"\tid={number}\tparent={parent._id}" if parent else f"\tid={number}"
            if _link.send("begin", self.kind, self.name, fields):
                self._id, self._pid = number, os.getpid()
                _innermost.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        self.end()

    async def __aenter__(self) -> Call:
        return self.__enter__()

    async def __aexit__(self, *_: object) -> None:
        self.end()

    def end(self) -> None:
        """Ends the call, if it is open. A forked child leaves that to its parent."""
        number, self._id = self._id, 0
        if number and self._pid == os.getpid() and _link.is_up():
            _link.send("end", self.kind, self.name, f"\tid={number}")

    def __call__(self, function: _Function) -> _Function:
        name = self.name or getattr(function, "__name__", "")

        @functools.wraps(function)
        def marked(*args: Any, **keywords: Any) -> Any:
            with Call(self.kind, name):
                return function(*args, **keywords)

        @functools.wraps(function)
        async def awaited(*args: Any, **keywords: Any) -> Any:
            with Call(self.kind, name):
                return await function(*args, **keywords)

        return cast(_Function, awaited if inspect.iscoroutinefunction(function) else marked)


def tool(name: str = "") -> Call:
    """A tool call. As a decorator without a name, it takes the function's."""
    return Call("tool", name)


def phase(name: str = "") -> Call:
    """A phase, such as planning."""
    return Call("phase", name)


def wait(name: str = "") -> Call:
    """Time spent waiting, as for a model."""
    return Call("wait", name)


def checkpoint(name: str = "") -> Call:
    """The taking of a snapshot. Entering it waits, 5 s at most, until the profile so far is exported."""
    return Call("checkpoint", name)


def restore(name: str = "") -> Call:
    """The restoring of a snapshot."""
    return Call("restore", name)


def begin(kind: Kind, name: str = "") -> Call:
    """Begins a call that lasts until its end() is called, or the process ends."""
    return Call(kind, name).__enter__()


def event(kind: Kind, name: str = "") -> None:
    """Marks a moment."""
    if _link.is_up():
        _link.send("event", kind, name, "")


def ready() -> None:
    """Says that start-up is over and the task begins."""
    event("ready")


def _still_open(call: Call | None, kind: str = "") -> Call | None:
    while call and (not call._id or call._pid != os.getpid() or (kind and call.kind != kind)):
        call = call._outer
    return call


class _Malloc:
    """Reads glibc's totals, without which memory that a call gave back to malloc would look kept."""

    def __init__(self) -> None:
        self._read: Callable[[], Any] | None = None
        self._not_before = self._took = 0.0
        with contextlib.suppress(ImportError, OSError, AttributeError):
            import ctypes

            libc = ctypes.PyDLL(None)
            wide = hasattr(libc, "mallinfo2")

            class Totals(ctypes.Structure):
                _fields_ = [("figures", (ctypes.c_size_t if wide else ctypes.c_uint) * 10)]

            read = libc.mallinfo2 if wide else libc.mallinfo
            read.restype, read.argtypes = Totals, []
            self._read = read

    def fields(self) -> str:
        start = time.monotonic()
        if not self._read or start < self._not_before:
            return ""
        _, _, _, _, mapped, _, _, used, free, _ = self._read().figures
        # It visits every free chunk, so a heap that is in pieces is asked less often. One slow call may be chance.
        took = time.monotonic() - start
        cost, self._took = min(took, self._took), took
        if cost > 100e-6:
            self._not_before = start + 20 * cost
        return f"\tused={used + mapped}\tfree={free}"


class _Link:
    """This process's connection to the agent."""

    def __init__(self) -> None:
        self._socket: socket.socket | None = None
        self._inode = self._dropped = 0
        self._retry_at = 0.0 if sys.platform == "linux" else float("inf")
        self._malloc: _Malloc | None = None
        # Whoever holds the lock writes for everyone, so that no thread or signal handler waits for it.
        self._writer = threading.Lock()
        self._lines: collections.deque[bytes] = collections.deque()
        self._unsent = bytearray()

    def is_up(self) -> bool:
        if not self._socket and time.monotonic() >= self._retry_at and self._writer.acquire(False):
            try:
                self._reconnect()
            finally:
                self._writer.release()
        return self._socket is not None

    def _reconnect(self) -> None:
        with contextlib.suppress(OSError, ValueError):
            link = _connect(0)
            link.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BACKLOG_BYTES)
            self._malloc = self._malloc or _Malloc()
            self._inode, self._socket = os.fstat(link.fileno()).st_ino, link
            return
        self._retry_at = time.monotonic() + _RETRY_SECONDS

    def send(self, verb: str, kind: str, name: str, fields: str) -> bool:
        """Reports whether the mark was taken. An end has more room, since its call would stay open."""
        if len(self._unsent) >= _BACKLOG_BYTES:
            self.flush()
            if len(self._unsent) >= _BACKLOG_BYTES * (2 if verb == "end" else 1):
                self._dropped += 1
                return False
        try:
            words = f"{verb} {kind} {str(name)[:_NAME_CHARACTERS]}".translate(_CONTROLS)
            line = f"{words}{fields}\tpid={os.getpid()}"
            if self._dropped:
                line, self._dropped = f"{line}\tdropped={self._dropped}", 0
            if kind == "checkpoint" and verb != "end":
                self.flush(_EXIT_SECONDS)
                _ask(line)
            else:
                self._lines.append(f"{line}{self._readings()}\n".encode(errors="replace"))
                self.flush()
        except Exception:  # whatever a name's __str__ or the system does
            return False
        return True

    def _readings(self) -> str:
        import resource

        memory = ""
        with contextlib.suppress(OSError):
            statm = os.open("/proc/self/statm", os.O_RDONLY)
            try:
                rss = int(os.read(statm, 256).split()[1]) * resource.getpagesize()
            finally:
                os.close(statm)
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
            memory = f"\trss={rss}\tpeak={peak}{self._malloc.fields() if self._malloc else ''}"
        thread = f"\tthread={threading.get_native_id()}\tthread_cpu={time.thread_time_ns()}"
        return f"{memory}{thread}\tcpu={time.process_time_ns()}\tat={time.monotonic_ns()}"

    def flush(self, patience: float = 0) -> None:
        deadline = time.monotonic() + patience
        while (self._lines or self._unsent) and self._writer.acquire(False):
            try:
                full = self._write()
            finally:
                self._writer.release()
            if full and time.monotonic() >= deadline:
                return
            if full:
                time.sleep(0.002)

    def _write(self) -> bool:
        """Reports whether the socket is full."""
        while self._lines:
            self._unsent += self._lines.popleft()
        for _ in range(2):
            try:
                if self._socket and self._is_ours(self._socket):
                    del self._unsent[: self._socket.send(self._unsent, socket.MSG_NOSIGNAL)]
                    return bool(self._unsent)
            except BlockingIOError:
                return True
            except OSError:
                pass
            self.close()
            self._reconnect()
        self._unsent.clear()
        return False

    def _is_ours(self, link: socket.socket) -> bool:
        """A daemon may have closed every descriptor, and opened others."""
        try:
            return os.fstat(link.fileno()).st_ino == self._inode
        except OSError:
            return False

    def close(self) -> None:
        link, self._socket = self._socket, None
        if link and self._is_ours(link):
            link.close()
        elif link:
            link.detach()

    def finish(self) -> None:
        self.flush(_EXIT_SECONDS)
        self.close()


def _connect(timeout: float) -> socket.socket:
    address = os.environ.get("SANDPROF_AGENT") or "@sandprof"
    link = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
    try:
        link.settimeout(timeout)
        link.connect("\0" + address[1:])
    except BaseException:
        link.close()
        raise
    return link


def _ask(line: str) -> None:
    with _connect(_CHECKPOINT_SECONDS) as link:
        link.sendall(f"{line}\n".encode(errors="replace"), socket.MSG_NOSIGNAL)
        with contextlib.suppress(OSError):
            link.recv(256)


def _forked() -> None:
    global _link
    _link.close()
    _link = _Link()


_link = _Link()
_ids = itertools.count(1)
_innermost: contextvars.ContextVar[Call | None] = contextvars.ContextVar("sandprof", default=None)
atexit.register(lambda: _link.finish())
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forked)
