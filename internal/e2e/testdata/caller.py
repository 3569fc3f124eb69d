"""Plays a workload's caller: python3 caller.py SCENARIO [WRAPPER...] prints what it saw."""

import fcntl
import os
import resource
import signal
import subprocess
import sys
import time

WRAPPER = sys.argv[2:]


def start(code, **options):
    """Starts Python code, and waits for its first line."""
    prelude = "import os, resource, signal, subprocess, sys, time\n"
    child = subprocess.Popen(
        [*WRAPPER, sys.executable, "-uSc", prelude + code], stdout=subprocess.PIPE, text=True, **options
    )
    assert child.stdout
    return child, child.stdout.readline().strip()


def exists(pid):
    try:
        with open(f"/proc/{pid}/stat") as stat:
            return stat.read().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def inherited():
    def prepare():
        for ignored in signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGCHLD, 40:
            signal.signal(ignored, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_SETMASK, [signal.SIGHUP, signal.SIGUSR2])
        resource.setrlimit(resource.RLIMIT_NOFILE, (100, 1000))
        os.umask(0o027)
        os.dup2(1, 9)
        os.close(0)

    code = """
ignored = [s for s in (2, 3, 10, 12, 15, 17, 40, 41) if signal.getsignal(s) == signal.SIG_IGN]
blocked = sorted(map(int, signal.pthread_sigmask(signal.SIG_BLOCK, [])))
files = [fd for fd in range(10) if os.path.exists(f"/proc/self/fd/{fd}")]
print(ignored, blocked, resource.getrlimit(resource.RLIMIT_NOFILE), oct(os.umask(0)), files)
"""
    child, line = start(code, preexec_fn=prepare, close_fds=False)
    return line, child.wait()


def deaths():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    scripts = ["exit 0", "exit 255", "kill -TERM $$", "kill -KILL $$", "kill -SEGV $$", "kill -PIPE $$"]
    return [subprocess.run([*WRAPPER, "sh", "-c", script], check=False).returncode for script in scripts]


# Real-time signals queue, so one that is delivered twice is counted twice.
COUNT_SIGNALS = """
signal.pthread_sigmask(signal.SIG_BLOCK, [40, 41])
print("ready")
while True:
    print(signal.sigwaitinfo([40, 41]).si_signo)
"""


def count_signals(prepare, send):
    child, _ = start(prepare + COUNT_SIGNALS, start_new_session=True)
    seen = []
    for _ in range(5):
        send(child.pid, 40)
        seen.append(child.stdout.readline().strip())
        os.kill(child.pid, 41)
        seen.append(child.stdout.readline().strip())
    child.terminate()
    return " ".join(seen), child.wait()


LEAVE_GROUP = "os.getpgrp() == os.getpid() or os.setpgid(0, 0)\n"


def signal_to_process():
    return count_signals("", os.kill)


def signal_to_group():
    return count_signals("", os.killpg)


def signal_to_left_group():
    return count_signals(LEAVE_GROUP, os.killpg)


def queued_group_signals():
    child, _ = start(COUNT_SIGNALS, start_new_session=True)
    for _ in range(10):
        os.killpg(child.pid, 40)
    os.kill(child.pid, 41)
    seen = list(iter(child.stdout.readline, "41\n"))
    child.terminate()
    return len(seen), child.wait()


def cleanup_after_sigint():
    code = """
try:
    print("ready")
    time.sleep(600)
except KeyboardInterrupt:
    sys.exit(subprocess.run(["sleep", "0.3"]).returncode + 20)
"""
    child, _ = start(code)
    child.send_signal(signal.SIGINT)
    return child.wait()


def inherited_lock():
    code = """
import fcntl, os, sys
fd = os.open("lock", os.O_RDWR | os.O_CREAT)
os.set_inheritable(fd, True)
fcntl.lockf(fd, fcntl.LOCK_EX)
os.execvp(sys.argv[1], sys.argv[1:])
"""
    child = subprocess.Popen(
        [sys.executable, "-c", code, *WRAPPER, "sh", "-c", "echo; cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    assert child.stdin and child.stdout
    child.stdout.readline()
    with open("lock", "w") as other:
        try:
            fcntl.lockf(other, fcntl.LOCK_EX | fcntl.LOCK_NB)
            held = False
        except OSError:
            held = True
    child.stdin.close()
    return held, child.wait()


def sigterm_spares_children():
    code = """
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
unblock = lambda: signal.pthread_sigmask(signal.SIG_SETMASK, [])
worker = subprocess.Popen(["cat"], stdin=subprocess.PIPE, preexec_fn=unblock)
print("ready")
signal.sigwait([signal.SIGTERM])
time.sleep(0.2)
worker.stdin.close()
sys.exit(worker.wait() + 20)
"""
    child, _ = start(code, start_new_session=True)
    child.terminate()
    return child.wait()


def killed(prepare, send):
    child, pid = start(prepare + "print(os.getpid()); time.sleep(600)", start_new_session=True)
    send(child.pid, signal.SIGKILL)
    return child.wait(), child.stdout.read(), int(pid) > 0  # The read ends when the workload has.


def sigkill_to_process():
    return killed("", os.kill)


def sigkill_to_group():
    return killed("", os.killpg)


def sigkill_to_left_group():
    return killed(LEAVE_GROUP, os.killpg)


def stop_and_continue():
    seen = []
    for whom, stop in ("group", signal.SIGTSTP), ("wrapper", signal.SIGTTIN), ("workload", signal.SIGSTOP):
        child, pid = start("print(os.getpid()); print(input())", stdin=subprocess.PIPE, preexec_fn=os.setpgrp)
        target = {"group": -child.pid, "wrapper": child.pid, "workload": int(pid)}[whom]
        os.kill(target, stop)
        stopped_by = os.WSTOPSIG(os.waitpid(child.pid, os.WUNTRACED)[1])
        os.kill(target, signal.SIGCONT)
        seen += [stopped_by, child.communicate("on\n")[0].strip(), child.returncode]
    return seen


def stop_group_and_continue_process():
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    child, _ = start("print('ready'); print(input())", stdin=subprocess.PIPE, preexec_fn=os.setpgrp)
    if WRAPPER:  # Any process that the wrapper wakes then runs before it.
        os.sched_setscheduler(child.pid, os.SCHED_IDLE, os.sched_param(0))
    os.killpg(child.pid, signal.SIGSTOP)
    os.waitpid(child.pid, os.WUNTRACED)
    time.sleep(0.05)  # The rest of the group stops too.
    os.kill(child.pid, signal.SIGCONT)
    return child.communicate("on\n")[0].strip(), child.returncode


def stop_group_and_kill_process():
    child, _ = start("print('ready'); time.sleep(600)", start_new_session=True)
    os.killpg(child.pid, signal.SIGSTOP)
    os.waitpid(child.pid, os.WUNTRACED)
    child.kill()
    return child.wait(), child.stdout.read()  # The read ends when the workload has.


def stop_and_continue_group_at_once():
    child, parent = start("print(os.getppid()); print(input())", stdin=subprocess.PIPE, preexec_fn=os.setpgrp)
    if WRAPPER:  # The workload's parent is too late to see the stop.
        os.kill(int(parent), signal.SIGSTOP)
    os.killpg(child.pid, signal.SIGTSTP)
    time.sleep(0.05)
    os.killpg(child.pid, signal.SIGCONT)
    time.sleep(0.05)
    return child.communicate("on\n")[0].strip(), child.returncode


def closed_stdout():
    child, _ = start("print('ready'); os.close(1); sys.stdin.read(); os._exit(4)", stdin=subprocess.PIPE)
    rest = child.stdout.read()
    child.stdin.close()
    return rest, child.wait()


def daemon():
    quiet = "stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL"
    child, pid = start(f"print(subprocess.Popen(['sleep', '600'], {quiet}).pid); sys.exit(7)")
    status = child.wait()
    time.sleep(0.2)
    alive = exists(pid)
    os.kill(int(pid), signal.SIGKILL)
    return status, alive


def usage():
    child, _ = start("while time.process_time() < 0.5: pass\nprint('done')")
    _, status, used = os.wait4(child.pid, 0)
    return status, used.ru_utime + used.ru_stime >= 0.48


print(globals()[sys.argv[1]]())
