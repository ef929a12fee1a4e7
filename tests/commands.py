"""Running the product as a user does."""

import os
import subprocess
import sys

FAIRBANDIT = (sys.executable, "-m", "fairbandit")


def command(folder, *words, fails=False, **variables):
    """All that the command printed. It must succeed, or fail if so told; never with a traceback."""
    done = subprocess.run(
        list(map(str, words)),
        cwd=folder,
        env=os.environ | {name: str(value) for name, value in variables.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        timeout=900,
    )
    assert bool(done.returncode) == fails, done.stdout
    assert "Traceback" not in done.stdout, done.stdout
    return done.stdout


def fairbandit(folder, *words, **options):
    return command(folder, *FAIRBANDIT, *words, **options)
