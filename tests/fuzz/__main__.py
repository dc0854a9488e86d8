"""Fuzzes one target with atheris. Other arguments are libFuzzer's, and a file among them is replayed.

PYTHONPATH=tests python -m fuzz TARGET -max_total_time=120
"""

import gc
import inspect
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from random import Random

import atheris
from fuzz.caps import memory_cap
from fuzz.changes import change
from fuzz.targets import MOST_BYTES, TARGETS

from engine.errors import InputError


def instrument():
    """Function by function, since atheris's import hook records nothing under an editable install."""
    for function in filter(inspect.isfunction, gc.get_objects()):
        if str(function.__module__).startswith("engine."):
            atheris.instrument_func(function)


def mutate(data, longest, seed):
    random = Random(seed)
    return change(data, random)[:longest] if random.random() < 0.6 else atheris.Mutate(data, longest)


def main(name, *options):
    target = TARGETS[name]

    def run(data):
        with memory_cap(MOST_BYTES), suppress(InputError):
            target.parse(data)

    # libFuzzer never returns, so the corpus stays, and a later run goes on from it.
    corpus, seeds = Path(tempfile.gettempdir()) / f"cuzk-fuzz-{name}", target.seeds()
    corpus.mkdir(exist_ok=True)
    for number, seed in enumerate(seeds):
        target.parse(seed)
        (corpus / f"seed-{number}").write_bytes(seed)
    is_replay = any(not option.startswith("-") for option in options)
    defaults = ["-max_total_time=60", "-timeout=60", f"-max_len={max(8192, 2 * max(map(len, seeds)))}"]
    arguments = [*defaults, f"-artifact_prefix={corpus}-", *options, *[str(corpus)] * (not is_replay)]
    instrument()
    atheris.Setup([name, *arguments], run, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in TARGETS:
        sys.exit(f"Name one of {', '.join(TARGETS)}")
    main(*sys.argv[1:])
