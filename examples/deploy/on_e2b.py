"""Profile a command in an E2B sandbox. The profile comes out on stdout, among the command's output.

Usage: python3 examples/deploy/on_e2b.py COMMAND... > profile.log
"""

from __future__ import annotations

import shlex
import sys
from pathlib import Path

from e2b import CommandExitException, Sandbox  # type: ignore[import-not-found]

AGENT = "/tmp/sandprof-agent"
LIFETIME_SECONDS = 300


def main(command: list[str]) -> int:
    with Sandbox.create(timeout=LIFETIME_SECONDS) as sandbox:
        sandbox.files.write(AGENT, Path("bin/sandprof-agent").read_bytes())
        sandbox.commands.run(f"chmod +x {AGENT}")
        deadline = sandbox.get_info().end_at.isoformat()
        try:
            sandbox.commands.run(
                shlex.join([AGENT, "run", "--export", "stdout", "--deadline", deadline, "--", *command]),
                on_stdout=lambda text: print(text, end="", flush=True),
                on_stderr=lambda text: print(text, end="", file=sys.stderr),
                timeout=0,  # The default would stop listening after 60 s.
            )
        except CommandExitException as failure:
            return int(failure.exit_code)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
