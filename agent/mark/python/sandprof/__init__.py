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
from typing import Any, Callable, Literal, TypeVar, cast, overload

__all__ = ["Call", "Kind", "add_cost", "begin", "checkpoint", "event", "phase", "ready", "restore", "tool", "wait"]

Kind = Literal["tool", "phase", "wait", "checkpoint", "restore", "ready"]
_Function = TypeVar("_Function", bound=Callable[..., Any])

_BACKLOG_BYTES = 1 << 20
_RETRY_SECONDS, _EXIT_SECONDS, _CHECKPOINT_SECONDS = 1.0, 0.5, 5.0
# Reading the allocators may take a share of the time, besides what is cheap, and a reserve; all in seconds.
_READING_SHARE, _CHEAP_READING, _READING_RESERVE = 0.05, 100e-6, 0.05
# Past the agent's limit, so that a name that is too long is counted as such.
_NAME_CHARACTERS = 160
_MOST_DOLLARS = 1e6
_CONTROLS = dict.fromkeys([*range(32), *range(127, 160)], " ")


class Call:
    """A stretch of time under a mark: a context manager, or a decorator that marks each call. It can be reused."""

    def __init__(self, kind: Kind, name: str = "", *, traceparent: str = "") -> None:
        self.kind, self.name, self.traceparent = kind, name, traceparent
        self._entries: dict[_Entry, bool] = {}

    def __enter__(self) -> Call:
        entry = _Entry(self, _still_open(_innermost.get()))
        if _link.is_up():
            number, parent = next(_ids), _still_open(entry.outer, self.kind)
            fields = f"\tid={number}\tparent={parent.id}" if parent and parent.id else f"\tid={number}"
            if self.traceparent:
                fields += "\ttraceparent=" + str(self.traceparent)[:_NAME_CHARACTERS].translate(_CONTROLS)
            if _link.send("begin", self.kind, self.name, fields):
                entry.id = number
        self._entries[entry] = True
        _innermost.set(entry)
        return self

    def __exit__(self, *_: object) -> None:
        self.end()

    async def __aenter__(self) -> Call:
        return self.__enter__()

    async def __aexit__(self, *_: object) -> None:
        self.end()

    def end(self) -> None:
        """Ends the call, if it is open. A forked child leaves that to its parent."""
        entry = self._entry()
        if entry and self._entries.pop(entry, False) and entry.id and entry.pid == os.getpid() and _link.is_up():
            _link.send("end", self.kind, self.name, f"\tid={entry.id}{_cost_field(entry.cost)}")

    def add_cost(self, usd: float) -> None:
        """Adds to what the open call cost, as a model's does, in US dollars."""
        entry = self._entry()
        if entry:
            entry.cost += _dollars(usd)

    def _entry(self) -> _Entry | None:
        entry = _innermost.get()
        while entry and entry not in self._entries:
            entry = entry.outer
        return entry or next(iter(self._entries.copy()), None)  # it began in another thread or task

    def __call__(self, function: _Function) -> _Function:
        name = self.name or getattr(function, "__name__", "")

        @functools.wraps(function)
        def marked(*args: Any, **keywords: Any) -> Any:
            with Call(self.kind, name, traceparent=self.traceparent):
                return function(*args, **keywords)

        @functools.wraps(function)
        async def awaited(*args: Any, **keywords: Any) -> Any:
            with Call(self.kind, name, traceparent=self.traceparent):
                return await function(*args, **keywords)

        return cast(_Function, awaited if inspect.iscoroutinefunction(function) else marked)


class _Marker:
    """Makes the calls of one kind. As a decorator, with or without brackets, its default name is the function's."""

    def __init__(self, kind: Kind) -> None:
        self._kind = kind

    @overload
    def __call__(self, name: str = "", *, traceparent: str = "") -> Call: ...

    @overload
    def __call__(self, name: _Function) -> _Function: ...

    def __call__(self, name: str | Callable[..., Any] = "", *, traceparent: str = "") -> Callable[..., Any]:
        return Call(self._kind)(name) if callable(name) else Call(self._kind, name, traceparent=traceparent)


# A tool call; a phase, such as planning; and time spent waiting, as for a model.
tool, phase, wait = _Marker("tool"), _Marker("phase"), _Marker("wait")


def checkpoint(name: str = "") -> Call:
    """The taking of a snapshot. Entering it waits, 5 s at most, until the profile so far is exported."""
    return Call("checkpoint", name)


def restore(name: str = "") -> Call:
    """The restoring of a snapshot."""
    return Call("restore", name)


def begin(kind: Kind, name: str = "", *, traceparent: str = "") -> Call:
    """Begins a call that lasts until its end() is called, or the process ends."""
    return Call(kind, name, traceparent=traceparent).__enter__()


def event(kind: Kind, name: str = "") -> None:
    """Marks a moment."""
    if _link.is_up():
        _link.send("event", kind, name, "")


def add_cost(usd: float) -> None:
    """Adds to what the innermost open call cost, in US dollars. Outside any, it counts for the wait "model"."""
    entry = _still_open(_innermost.get())
    if entry and entry.id:
        entry.cost += _dollars(usd)
    elif _dollars(usd) and _link.is_up():
        _link.send("event", "wait", "model", _cost_field(_dollars(usd)))


def ready() -> None:
    """Says that start-up is over and the task begins."""
    event("ready")


class _Entry:
    """One use of a Call. Its id is 0 if the agent was not told of it."""

    def __init__(self, call: Call, outer: _Entry | None) -> None:
        self.call, self.outer, self.id, self.pid = call, outer, 0, os.getpid()
        self.cost = 0.0


def _dollars(usd: float) -> float:
    """What is no amount, such as None, is 0."""
    with contextlib.suppress(Exception):
        if 0 < float(usd) <= _MOST_DOLLARS:
            return float(usd)
    return 0.0


def _cost_field(usd: float) -> str:
    return f"\tcost={min(usd, _MOST_DOLLARS)!r}" if usd else ""


def _still_open(entry: _Entry | None, kind: str = "") -> _Entry | None:
    while entry and (entry not in entry.call._entries or entry.pid != os.getpid() or kind not in ("", entry.call.kind)):
        entry = entry.outer
    return entry


class _Allocators:
    """Reads the totals of malloc and pymalloc, without which memory that a call gave back to them would look kept."""

    def __init__(self) -> None:
        self._readers: list[Callable[[], str]] = []
        self._credit, self._read_at, self._took = _READING_RESERVE, 0.0, 0.0
        self._resting = False
        for find in (_malloc_reader, _pymalloc_reader):
            with contextlib.suppress(Exception):
                read = find()
                read()
                self._readers.append(read)

    def fields(self) -> str:
        """Reading visits every free chunk and pool, so a large heap is read in runs, with rests between."""
        start = time.monotonic()
        self._credit = min(self._credit + (start - self._read_at) * _READING_SHARE, _READING_RESERVE)
        self._read_at, self._resting = start, self._credit < (_READING_RESERVE / 2 if self._resting else 0)
        if self._resting:
            return ""
        fields = "".join(read() for read in self._readers)
        took = time.monotonic() - start
        # One slow reading may be chance.
        self._credit, self._took = self._credit - max(min(took, self._took) - _CHEAP_READING, 0), took
        return fields


def _malloc_reader() -> Callable[[], str]:
    import ctypes

    libc = ctypes.PyDLL(None)
    wide = hasattr(libc, "mallinfo2")

    class Totals(ctypes.Structure):
        _fields_ = [("figures", (ctypes.c_size_t if wide else ctypes.c_uint) * 10)]

    mallinfo = libc.mallinfo2 if wide else libc.mallinfo
    mallinfo.restype, mallinfo.argtypes = Totals, []

    def read() -> str:
        _, _, _, _, mapped, _, _, used, free, _ = mallinfo().figures
        return f"\tused={used + mapped}\tfree={free}"

    return read


def _pymalloc_reader() -> Callable[[], str]:
    """Reads the text that sys._debugmallocstats prints: CPython gives these figures in no other form."""
    import ctypes

    if "t" in sys.abiflags or "mimalloc" in os.environ.get("PYTHONMALLOC", ""):
        raise LookupError("there is no pymalloc")
    python = ctypes.PyDLL(None)
    open_text, print_stats, close = python.fmemopen, python._PyObject_DebugMallocStats, python.fclose
    open_text.restype, open_text.argtypes = ctypes.c_void_p, [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_char_p]
    print_stats.argtypes = close.argtypes = [ctypes.c_void_p]

    def read() -> str:
        text = ctypes.create_string_buffer(8192)
        file = open_text(text, len(text) - 1, b"w")
        if file:
            print_stats(file)
            close(file)
        lines = text.value.partition(b"# bytes in allocated blocks")[2].replace(b",", b"").split(b"\n", 5)[:5]
        blocks, free_blocks, free_pools, headers, padding = (int(line.partition(b"=")[2]) for line in lines)
        return f"\tpools_used={blocks + headers + padding}\tpools_free={free_blocks + free_pools}"

    return read


class _Link:
    """This process's connection to the agent."""

    def __init__(self) -> None:
        self._socket: socket.socket | None = None
        self._inode = self._dropped = 0
        self._retry_at = 0.0 if sys.platform == "linux" else float("inf")
        self._allocators: _Allocators | None = None
        # Whoever holds the lock writes for everyone, so that no thread or signal handler waits for it.
        self._writer = threading.Lock()
        self._lines: collections.deque[bytes] = collections.deque()
        self._unsent = bytearray()

    def is_up(self) -> bool:
        if not self._socket and time.monotonic() >= self._retry_at:
            if not self._writer.acquire(False):
                return True  # another thread is connecting, and will send what is queued
            try:
                if not self._socket:
                    self._reconnect()
            finally:
                self._writer.release()
        return self._socket is not None

    def _reconnect(self) -> None:
        with contextlib.suppress(OSError, ValueError):
            link = _connect(0)
            link.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BACKLOG_BYTES)
            self._allocators = self._allocators or _Allocators()
            self._inode, self._socket = os.fstat(link.fileno()).st_ino, link
            return
        self._retry_at = time.monotonic() + _RETRY_SECONDS
        self._lines.clear()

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
        with contextlib.suppress(OSError, ValueError):
            statm = os.open("/proc/self/statm", os.O_RDONLY)
            try:
                rss = int(os.read(statm, 256).split()[1]) * resource.getpagesize()
            finally:
                os.close(statm)
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
            memory = f"\trss={rss}\tpeak={peak}{self._allocators.fields() if self._allocators else ''}"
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
_innermost: contextvars.ContextVar[_Entry | None] = contextvars.ContextVar("sandprof", default=None)
atexit.register(lambda: _link.finish())
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forked)
