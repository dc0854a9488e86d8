"""How long it takes to refuse input past each stated limit. Exits with 1 if any takes over a second.

python benchmarks/limits.py
"""

import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from fuzz.limits import EXCESSES

BAR_SECONDS = 1


def main() -> bool:
    missed = 0
    for name, excess in EXCESSES.items():
        with tempfile.TemporaryDirectory() as folder:
            error, seconds = excess.refuse(Path(folder))
        is_met = seconds <= BAR_SECONDS and excess.cause in error
        missed += not is_met
        print(f"{name:24}{seconds:8.3f} s  {'' if is_met else 'MISSED: ' + error[-100:]}", flush=True)
    return not missed


if __name__ == "__main__":
    sys.exit(not main())
