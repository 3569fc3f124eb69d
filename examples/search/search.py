"""A tree search with rollback, on real gVisor checkpoints. Run it as root, with runsc and sandprof-agent on the PATH.

Usage: search.py OUT. At each depth it tries two moves from the best checkpoint so far, and abandons the worse.
"""

import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

DEPTHS, MOVES = 2, ("1", "3")
HERE = Path(__file__).resolve().parent


def write_bundle(bundle: Path, work: Path, out: Path) -> None:
    agent = [shutil.which("sandprof-agent"), "run", "--id", "search", "--checkpoints", "full", "--out", str(out), "--"]
    config = {
        "ociVersion": "1.0.2",
        "root": {"path": "/", "readonly": True},
        "process": {
            "args": [*agent, sys.executable, "-B", str(HERE / "guest.py")],
            "env": [f"PYTHONPATH={HERE.parents[1] / 'agent/mark/python'}"],
            "cwd": str(work),
        },
        "mounts": [
            {"type": "bind", "source": str(path), "destination": str(path), "options": ["rw"]} for path in (work, out)
        ],
        "linux": {"namespaces": [{"type": "network"}]},
    }
    (bundle / "config.json").write_text(json.dumps(config))


def search(bundle: Path, work: Path) -> None:
    runsc = ["runsc", "--root", str(bundle / "state"), "--network=none", "--ignore-cgroups"]
    names = (f"try-{number}" for number in itertools.count())

    def start(name: str, image: "Path | None") -> "subprocess.Popen[bytes]":
        verb = ["restore", "--image-path", str(image)] if image else ["run"]
        return subprocess.Popen([*runsc, *verb, "--bundle", str(bundle), name], stdin=subprocess.DEVNULL)

    def explore(image: "Path | None") -> "tuple[int, Path]":
        """Runs a copy until it has a score, and returns that with its checkpoint."""
        name, score = next(names), work / "score"
        score.unlink(missing_ok=True)
        with start(name, image) as sandbox:
            while not score.exists():
                if sandbox.poll() is not None:
                    sys.exit(f"runsc ended with status {sandbox.returncode}")
                time.sleep(0.02)
            subprocess.run([*runsc, "checkpoint", "--image-path", str(bundle / name), name], check=True)
        return int(score.read_text()), bundle / name

    _, best = explore(None)
    for depth in range(DEPTHS):
        tried = []
        for move in MOVES:
            (work / f"move-{depth}").write_text(move)
            tried.append(explore(best))
            print(f"Depth {depth}, move {move}: score {tried[-1][0]}", flush=True)
        _, best = max(tried)
    (work / f"move-{DEPTHS}").write_text("stop")
    sys.exit(start(next(names), best).wait())


if len(sys.argv) != 2 or os.geteuid() != 0 or not (shutil.which("runsc") and shutil.which("sandprof-agent")):
    sys.exit(__doc__)
with tempfile.TemporaryDirectory() as scratch:
    folders = Path(scratch), Path(scratch, "work"), Path(sys.argv[1]).resolve()
    for folder in folders:
        folder.mkdir(parents=True, exist_ok=True)
    write_bundle(*folders)
    search(*folders[:2])
