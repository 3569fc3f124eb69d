"""Profile a command in a Modal sandbox. The profile comes out on stdout, among the command's output.

Usage: python3 examples/deploy/on_modal.py COMMAND... > profile.log
"""

from __future__ import annotations

import sys

import modal  # type: ignore[import-not-found]

AGENT = "/usr/local/bin/sandprof-agent"
LIFETIME_SECONDS = 300


def main(command: list[str]) -> int:
    # The agent counts from its own start, which is a little later than the sandbox's.
    deadline = f"{LIFETIME_SECONDS - 5}s"
    wrapped = [AGENT, "run", "--export", "stdout", "--deadline", deadline, "--", *command]
    sandbox = modal.Sandbox.create(
        *wrapped,
        app=modal.App.lookup("sandprof-example", create_if_missing=True),
        image=modal.Image.debian_slim().add_local_file("bin/sandprof-agent", AGENT, copy=True),
        timeout=LIFETIME_SECONDS,
    )
    try:
        for text in sandbox.stdout:
            print(text, end="", flush=True)
        print(sandbox.stderr.read(), end="", file=sys.stderr)
        sandbox.wait()
        return int(sandbox.returncode)
    finally:
        sandbox.terminate()


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
