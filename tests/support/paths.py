from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DATA = ROOT / "tests" / "data"
SECTOR_2K = ROOT / "examples" / "sector-2KiB.json"
SECTOR_2K_V1 = DATA / "sector-2KiB-v1.json"


def public_data(name):
    """A file of Filecoin's public test data, which is kept beside the checkout."""
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"needs Filecoin's public test data at ../shared/data/{name}")
    return path
