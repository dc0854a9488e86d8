import subprocess
import sys

CUZK = [sys.executable, "-P", "-m", "cuzk_tui"]


def cuzk(*arguments, under=(), **options):
    return subprocess.run(
        [*under, *CUZK, *map(str, arguments)], capture_output=True, text=True, check=False, **options
    )


def refusal(result, status=2):
    """The one line of a command that failed cleanly."""
    lines = [line for line in result.stderr.splitlines() if not line.startswith("Back end: ")]
    assert result.returncode == status, result.stderr
    assert len(lines) == 1, result.stderr
    return lines[0]
