"""The CPU time of the commands that should start at once. Exits with 1 if one misses its bar.

python benchmarks/commands.py [CUZK]

CUZK is the `cuzk` of version 0.1.0, installed elsewhere. With it, each command must take at most 0.4 times
as long as it does there.
"""

import os
import resource
import statistics
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

CUZK = Path(sysconfig.get_path("scripts"), "cuzk")
JOB = Path(__file__).absolute().parent.parent / "examples" / "window-2KiB.json"
REPEATS, RATIO_BAR = 9, 0.4
# Version 0.1.0 has no --version, so --help stands in for it.
BASELINES = {"--help": "--help", "--version": "--help", "status": "status"}


def cpu_seconds(*command: str | Path) -> float:
    """User and system time."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    ended = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if ended.returncode:
        sys.exit(ended.stderr)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


@contextmanager
def running_node() -> Iterator[None]:
    """A node that has proved a job, so that `status` has a table to print."""
    with subprocess.Popen([CUZK, "serve", "--dev", "--backend", "cpu"], stderr=subprocess.PIPE) as service:
        try:
            if not any(b"INFO Ready" in line for line in service.stderr):
                sys.exit("the service did not start")
            cpu_seconds(CUZK, "submit", JOB, "--wait")
            yield
        finally:
            service.terminate()
            service.communicate()


def main(baseline: str | None) -> bool:
    is_met = True
    for name, baseline_name in BASELINES.items():
        commands = [(CUZK, name), *([(baseline, baseline_name)] if baseline else [])]
        # The two take turns, so that both meet the same load. The first round only compiles the bytecode.
        rounds = [[cpu_seconds(*command) for command in commands] for _ in range(REPEATS + 1)][1:]
        ours, *theirs = map(statistics.median, zip(*rounds, strict=True))
        comparison = f", against {theirs[0]:.3f} s: {ours / theirs[0]:.2f}×" if theirs else ""
        print(f"cuzk {name}: {ours:.3f} s{comparison}")
        is_met &= not theirs or ours <= RATIO_BAR * theirs[0]
    return is_met


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        # Both versions run from cached bytecode, as installed packages do.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ.update(PYTHONPYCACHEPREFIX=scratch, XDG_STATE_HOME=scratch, CUZK_CONFIG=os.devnull)
        with running_node():
            sys.exit(not main(sys.argv[1] if sys.argv[1:] else None))
