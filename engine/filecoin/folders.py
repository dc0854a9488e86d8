"""Where Filecoin's keys are, unless the settings name a folder."""

import os
from pathlib import Path

from engine.cache import cache_folder

USUAL_FOLDER = Path("/var/tmp/filecoin-proof-parameters")
FOLDER_VARIABLE = "FIL_PROOFS_PARAMETER_CACHE"


def production_folder() -> Path:
    return Path(os.environ.get(FOLDER_VARIABLE) or USUAL_FOLDER)


def development_folder() -> Path:
    return cache_folder() / "parameters"
