"""Serves the agent from a thread that lasts only as long as the agent wants something.

The agent's side is hooks.go. This file first runs inside a signal handler, perhaps in the
middle of an import, so it imports only what is built in or loaded already.
"""

from __future__ import annotations

import _thread
import atexit
import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any, Callable, Tuple

    Place = Tuple[str, int]
    Site = Tuple[Place, ...]


_signal, _socket, _tracemalloc = (__import__(name) for name in ("_signal", "_socket", "_tracemalloc"))

ADDRESS: str = globals()["address"]  # from sitecustomize.py
MIB = 1 << 20
STACK_DEPTH, TRACE_DEPTH, MOST_FRAMES, SITES_PER_READING = 512, 24, 4096, 64
# Sites that a reading has no time to name wait for the next.
NAMING_SECONDS = 0.05
# Stopping tracemalloc while another thread is in native code can crash an interpreter
# that lacks the fix for CPython's gh-128679. Without the GIL it has other races.
STOPS_SAFELY = (sys.hexversion >= 0x030D0200 or 0x030C0900 <= sys.hexversion < 0x030D0000) and "t" not in sys.abiflags
HERE = sys._getframe().f_code.co_filename


def other_threads() -> bool:
    """Reports whether there is a Python thread besides the main one and the session's."""
    return len(sys._current_frames()) > 2


class Names:
    """Names the function around a line, which tracemalloc does not. All is kept, since working under it is slow."""

    def __init__(self) -> None:
        self.known: dict[Place, str] = {}
        self.sources: dict[str, list[bytes]] = {}
        self.loaded: dict[str, list[tuple[int, int, str]]] = {}

    def at(self, place: Place) -> str:
        if place not in self.known:
            self.known[place] = self.find(*place)
        return self.known[place]

    def find(self, file: str, line: int) -> str:
        if file not in self.sources:
            self.sources[file] = []
            if os.path.isfile(file) and os.path.getsize(file) < 4 * MIB:
                with open(file, "rb") as source:
                    self.sources[file] = source.read().splitlines()
        if 0 < line <= len(self.sources[file]):
            return function_in(self.sources[file], line)
        if file not in self.loaded:
            self.loaded[file] = loaded_functions(file)
        unnamed = "<module>" if file == "<string>" else "<unknown>"
        return next((name for first, last, name in self.loaded[file] if first <= line <= last), unnamed)


def function_in(source: list[bytes], line: int) -> str:
    """Goes by indentation, since compiling can warn."""
    name, indent = "", 1 << 16
    for number in range(line - 1, -1, -1):
        text = source[number]
        code = text.lstrip()
        if not code or code.startswith((b"#", b")")) or len(text) - len(code) >= indent:
            continue
        indent, words = len(text) - len(code), code.replace(b"(", b" ").replace(b":", b" ").replace(b"[", b" ").split()
        words = words[1:] if words[:1] == [b"async"] else words
        # A definition's own line runs in the scope around it, unless its body is on it too.
        if (
            len(words) > 1
            and words[0] in (b"def", b"class")
            and (number < line - 1 or not code.rstrip().endswith((b":", b"(")))
        ):
            joint = ".<locals>." if words[0] == b"def" else "."
            name = words[1].decode(errors="replace") + (joint + name if name else "")
        if indent == 0:
            break
    return name or "<module>"


def loaded_functions(file: str) -> list[tuple[int, int, str]]:
    """Gives first lines, last lines and names for code without a source file, such as that of python -c."""
    functions = []
    module = sys.modules.get(file[8:-1] if file.startswith("<frozen ") else "__main__")
    for value in list(vars(module).values()) if module else []:
        code: Any = value.__code__ if type(value) is type(function_in) else None
        if not code or code.co_filename != file:
            continue
        if hasattr(code, "co_lines"):
            last = max(entry[2] or 0 for entry in code.co_lines())
        else:
            last = code.co_firstlineno + sum(step for step in code.co_lnotab[1::2] if step < 128)
        functions.append((code.co_firstlineno, last, code.co_name))
    return functions


class Trace:
    """One stretch of tracing. A burst is one that nobody asked for, so it may cost little."""

    def __init__(self, seconds: float, burst: bool) -> None:
        self.ends, self.burst = time.monotonic() + seconds, burst
        self.cpu_ends = time.process_time() + (2 if burst else float("inf"))
        self.most_memory = (32 if burst else 512) * MIB
        self.next_reading = self.read_cpu = 0.0
        self.read_bytes = 0
        self.reported: dict[Site, int] = {}
        self.rises: dict[Site, int] = {}
        self.names = Names()
        # What the program traces itself is read, and left running.
        self.ours = not _tracemalloc.is_tracing()
        self.replaced: list[tuple[object, str, object]] = []
        if self.ours:
            start = _tracemalloc.start
            self.give_way()
            start(TRACE_DEPTH)

    def give_way(self) -> None:
        """Lets the program start tracemalloc as if it were not running."""
        start, is_tracing = _tracemalloc.start, _tracemalloc.is_tracing

        def their_start(*args: int) -> None:
            if self.ours:
                self.ends = 0
                self.stop()
            start(*args)

        replacements: dict[str, Callable[..., object]] = {
            "start": their_start,
            "is_tracing": lambda: not self.ours and is_tracing(),
        }
        for module in filter(None, (_tracemalloc, sys.modules.get("tracemalloc"))):
            for name, replacement in replacements.items():
                if hasattr(module, name):
                    self.replaced.append((module, name, getattr(module, name)))
                    setattr(module, name, replacement)

    def stop(self) -> None:
        if self.ours:
            self.ours = False
            _tracemalloc.stop()
            for module, name, original in self.replaced:
                setattr(module, name, original)

    def is_over(self) -> bool:
        too_large = _tracemalloc.get_tracemalloc_memory() > self.most_memory and self.ours
        return too_large or time.monotonic() >= self.ends or time.process_time() >= self.cpu_ends

    def changes(self, traces: list[Any]) -> list[tuple[Site, int]]:
        """Returns the largest changes in what each site holds. The others add up until they are large."""
        held = dict.fromkeys(self.reported, 0)
        for trace in traces:
            held[trace[2]] = held.get(trace[2], 0) + trace[1]
        changed = [(site, size - self.reported.get(site, 0)) for site, size in held.items()]
        largest: list[tuple[Site, int]] = []
        for site, change in sorted((entry for entry in changed if abs(entry[1]) >= 1024), key=lambda e: -abs(e[1])):
            if len(largest) < SITES_PER_READING and HERE not in dict(site):
                largest.append((site, change))
        return largest

    def has_moved(self) -> bool:
        """Reports whether a reading, which visits every trace, is likely to find something."""
        return bool(abs(_tracemalloc.get_traced_memory()[0] - self.read_bytes) >= 64 * 1024)

    def note(self, site: Site, change: int) -> None:
        held = self.reported[site] = self.reported.get(site, 0) + change
        if self.burst:
            self.rises[site] = self.rises.get(site, 0) + 1 if change > 0 else -1000
            if self.rises[site] >= 3 and held >= MIB:
                self.cpu_ends = 0  # it has found what it was for
        if not held:
            del self.reported[site]


class Session:
    def __init__(self) -> None:
        self.link = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
        self.frames: dict[tuple[str, str, int], int] = {}
        self.trace: Trace | None = None
        self.thread = 0
        self.running = _thread.allocate_lock()
        self.running.acquire()

    def run(self) -> None:
        global session
        try:
            self.thread = _thread.get_native_id()
            _signal.pthread_sigmask(_signal.SIG_BLOCK, _signal.valid_signals())
            self.link.settimeout(1)
            self.link.connect(ADDRESS)
            self.send([f"here {os.getpid()} {sys.version_info[0]}.{sys.version_info[1]}"])
            self.serve()
            self.end_trace()
        except Exception:
            pass
        try:
            self.stop_tracing()
            self.link.close()
        except Exception:
            pass
        session = None
        self.running.release()

    def serve(self) -> None:
        unread = b""
        while True:
            busy = self.trace and time.process_time() - self.trace.read_cpu > 0.001
            self.link.settimeout(None if not self.trace else 0.05 if busy else 0.25)
            try:
                more = self.link.recv(4096)
                if not more:
                    return
                *orders, unread = (unread + more).split(b"\n")
            except _socket.timeout:
                orders = []
            for verb, *words in (order.decode().split() for order in orders):
                if verb == "bye":
                    return
                if verb == "stack":
                    self.send_stack(int(words[0]))
                elif verb == "trace":
                    self.begin_trace(float(words[0]), words[1] == "burst")
            if self.trace and self.trace.is_over():
                self.end_trace()
            elif self.trace and busy and time.monotonic() >= self.trace.next_reading and self.trace.has_moved():
                self.send_changes(self.trace)

    def send(self, lines: list[str]) -> None:
        self.link.settimeout(1)
        self.link.sendall(
            "".join(f"py {line}\n" for line in lines).encode(errors="backslashreplace"), _socket.MSG_NOSIGNAL
        )

    def numbered(self, frames: list[tuple[str, str, int]], lines: list[str]) -> str:
        """Returns frames as numbers, and adds to lines what those are that the agent does not know."""
        if len(self.frames) + len(frames) > MOST_FRAMES:
            self.frames.clear()
        for frame in frames:
            if frame not in self.frames:
                self.frames[frame] = len(self.frames)
                name, file = (" ".join(text[-400:].replace("\t", " ").splitlines()) for text in frame[:2])
                lines.append(f"frame {self.frames[frame]} {frame[2]} {name}\t{file}")
        return " ".join(str(self.frames[frame]) for frame in frames)

    def send_stack(self, thread: int) -> None:
        known: dict[int, Any] = dict(getattr(sys.modules.get("threading"), "_active", {}))
        ident = main if thread == os.getpid() else next((i for i, t in known.items() if t.native_id == thread), 0)
        frame: FrameType | None = sys._current_frames().get(ident)
        frames = [("[sandprof hook]", "", 0)] if thread == self.thread else []
        while frame and len(frames) < STACK_DEPTH - 1:
            code = frame.f_code
            frames.append((getattr(code, "co_qualname", code.co_name), code.co_filename, frame.f_lineno or 0))
            frame = frame.f_back
        if frame:
            frames.append(("[truncated]", "", 0))
        lines: list[str] = []
        numbers = self.numbered(frames, lines)
        self.send([*lines, f"stack {thread} {numbers}"])

    def begin_trace(self, seconds: float, burst: bool) -> None:
        if self.trace and not self.trace.burst:
            self.trace.ends = max(self.trace.ends, time.monotonic() + seconds)
        elif self.trace:
            self.trace.ends, self.trace.cpu_ends, self.trace.burst = time.monotonic() + seconds, float("inf"), burst
        elif unstopped:
            self.send(["traced"])
        elif burst and not STOPS_SAFELY and other_threads():
            self.send(["traced unsafe"])
        else:
            self.trace = Trace(seconds, burst)
        self.send(["told"])

    def send_changes(self, trace: Trace, last: bool = False) -> None:
        start = time.thread_time()
        lines: list[str] = []
        traces = _tracemalloc._get_traces() if _tracemalloc.is_tracing() or trace.ours else None
        if last:
            self.stop_tracing()  # which makes the rest much quicker
        changes = trace.changes(traces) if traces is not None else []
        traces = None
        naming_ends = time.thread_time() + NAMING_SECONDS * (4 if last else 1)
        for site, change in changes:
            numbers = self.numbered([(trace.names.at(place), *place) for place in site], lines)
            lines.append(f"change {change} {numbers}")
            trace.note(site, change)
            if time.thread_time() > naming_ends:
                break
        self.send(lines)
        del changes, lines  # which are traced too
        trace.next_reading = time.monotonic() + max(0.2, 4 * (time.thread_time() - start))
        trace.read_cpu, trace.read_bytes = time.process_time(), _tracemalloc.get_traced_memory()[0]

    def end_trace(self) -> None:
        if self.trace:
            # A reading takes several times the memory of the traces.
            if self.trace.ends and _tracemalloc.get_tracemalloc_memory() <= 2 * self.trace.most_memory:
                self.send_changes(self.trace, last=True)
            self.stop_tracing()
            self.send(["traced"])

    def stop_tracing(self) -> None:
        trace, self.trace = self.trace, None
        if not trace or not trace.ours:
            return
        if STOPS_SAFELY or other_threads() or _signal.getsignal(_signal.SIGURG) != handler:
            trace.stop()
            return
        # The main thread is the only other one, so it is safe for that to do it.
        unstopped.append(trace)
        if sys.hexversion >= 0x030A0000:
            getattr(_thread, "interrupt_main")(_signal.SIGURG)  # noqa: B009, which takes no signal before 3.10
        else:
            _signal.pthread_kill(main, _signal.SIGURG)

    def finish(self) -> None:
        """Ends the session from another thread, and waits a moment for its last reading."""
        try:
            self.link.shutdown(_socket.SHUT_RD)
        except OSError:
            time.sleep(0.01)  # it has yet to connect
        deadline = time.monotonic() + 2
        if self.running.acquire(timeout=2):
            self.running.release()
            while os.path.exists(f"/proc/self/task/{self.thread}") and time.monotonic() < deadline:
                time.sleep(0.001)


def called() -> None:
    """Runs in the main thread, on SIGURG."""
    global session, main
    main = _thread.get_ident()
    if unstopped:
        unstopped.pop().stop()
    elif not session and not exiting and not forking:
        session = Session()
        try:
            _thread.start_new_thread(session.run, ())
        except RuntimeError:
            session.link.close()
            session = None


def end_session() -> None:
    ending = session  # whose thread may clear that name at any moment
    if ending and _thread.get_native_id() != ending.thread:
        ending.finish()
    if unstopped:
        unstopped.pop().stop()


def before_fork() -> None:
    """A fork with threads warns, and its child would go on tracing. The agent calls again if it wants more."""
    forking.add(_thread.get_ident())
    end_session()


def after_fork_in_parent() -> None:
    forking.discard(_thread.get_ident())


def after_fork_in_child() -> None:
    global session
    inherited, session = session, None
    if inherited:
        inherited.link.close()
        if inherited.trace:
            inherited.trace.stop()
    forking.clear()


def at_exit() -> None:
    global exiting
    exiting = True
    end_session()


session: Session | None = None
unstopped: list[Trace] = []
# The threads that are within a fork, during which no session may start.
forking: set[int] = set()
main, exiting, handler = 0, False, _signal.getsignal(_signal.SIGURG)
os.register_at_fork(before=before_fork, after_in_parent=after_fork_in_parent, after_in_child=after_fork_in_child)
atexit.register(at_exit)
