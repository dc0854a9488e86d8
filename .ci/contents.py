"""Checks that an sdist or a wheel holds the repository's files, and nothing else."""

import subprocess
import sys
import tarfile
import zipfile
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

CHECKOUT = Path(__file__).parents[1]


def sources(*paths: str) -> set[str]:
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", *paths]
    return set(subprocess.check_output(command, cwd=CHECKOUT, text=True).split("\0")[:-1])


def of_sdist(path: Path) -> tuple[set[str], set[str]]:
    with tarfile.open(path) as archive:
        held = {member.name.split("/", 1)[1] for member in archive if not member.isdir()}
    return held, sources() | {"PKG-INFO"}


def of_wheel(path: Path) -> tuple[set[str], set[str]]:
    distribution, version, *_ = path.name.split("-")
    about = f"{distribution}-{version}.dist-info"
    with zipfile.ZipFile(path) as archive:
        held = {name for name in archive.namelist() if not name.endswith("/")}
    return held, {
        *sources("cuzk", "cuzk_tui", "engine"),
        *(f"engine/{name}" for name in sources("kernels", ":!kernels/cpu")),
        f"engine/_native{EXTENSION_SUFFIXES[0]}",
        *(
            f"{about}/{name}"
            for name in ("METADATA", "RECORD", "WHEEL", "entry_points.txt", "licenses/LICENSE")
        ),
    }


def check(path: Path) -> None:
    held, wanted = of_wheel(path) if path.suffix == ".whl" else of_sdist(path)
    if held != wanted:
        sys.exit(f"{path.name} lacks {sorted(wanted - held)}, and should not hold {sorted(held - wanted)}")
    print(f"{path.name}: {len(held)} files in {path.stat().st_size:,} bytes")


if __name__ == "__main__":
    for name in sys.argv[1:]:
        check(Path(name))
