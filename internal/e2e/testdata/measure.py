"""measure.py FILE COMMAND...: run a command, and leave the kernel's count of its CPU and this launcher's."""

import os
import sys
import time

from burn import leave

start = time.monotonic()
child = os.fork()
if child == 0:
    os.execvp(sys.argv[2], sys.argv[2:])
_, status, usage = os.wait4(child, 0)
leave(sys.argv[1], cpu=usage.ru_utime + usage.ru_stime + time.process_time(), wall=time.monotonic() - start)
# A normal exit would use CPU after the count.
os._exit(os.WEXITSTATUS(status) if os.WIFEXITED(status) else 128 + os.WTERMSIG(status))
