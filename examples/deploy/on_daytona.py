"""Profile a command in a Daytona sandbox, and download the profile as profile.tar.

Usage: python3 examples/deploy/on_daytona.py COMMAND...
"""

from __future__ import annotations

import shlex
import sys

from daytona import CreateSandboxFromSnapshotParams, Daytona  # type: ignore[import-not-found]

AGENT = "/tmp/sandprof-agent"
OUT = "/tmp/profile"
IDLE_MINUTES = 15


def main(command: list[str]) -> int:
    sandbox = Daytona().create(CreateSandboxFromSnapshotParams(auto_stop_interval=IDLE_MINUTES))
    try:
        sandbox.fs.upload_file("bin/sandprof-agent", AGENT)
        wrapped = shlex.join([AGENT, "run", "--out", OUT, "--idle-window", f"{IDLE_MINUTES}m", "--", *command])
        run = sandbox.process.exec(f"chmod +x {AGENT} && {wrapped}")
        print(run.result, end="")

        # exec returns text, so the tar goes by way of a file.
        archive = sandbox.process.exec(f"{AGENT} archive --out {OUT} > {OUT}.tar")
        if archive.exit_code != 0:
            sys.exit(archive.result)
        sandbox.fs.download_file(f"{OUT}.tar", "profile.tar")
        return int(run.exit_code)
    finally:
        sandbox.delete()


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
