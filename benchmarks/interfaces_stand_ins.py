"""`cuzk serve` and `cuzk verify`, with the two stand-ins that sectors above 2 KiB need.

Keys are made in memory, as `cuzk bench` makes them, since one file of 32 GiB takes a minute to write.

A non-interactive seal's challenges are drawn without its comm_r. The true ones could be answered only by a
sector that is really sealed, which takes hours. The input's size and all the work on it stay the same, but
an ordinary `cuzk verify` would refuse the aggregate.
"""

import sys
from dataclasses import replace

from cuzk_tui.bench.harness import PreparedKeyWorker
from cuzk_tui.entry import main
from cuzk_tui.serving import run_service
from engine.config import load_settings
from engine.filecoin.circuits import CIRCUITS
from engine.filecoin.family import WINNING_CIRCUITS
from engine.filecoin.seal import Seal, Variant
from engine.groth16.keys import KeySource
from engine.progress import Progress
from engine.workers.aggregation import AggregationWorker
from engine.workers.classes import WorkerClasses
from engine.workers.device import DeviceWorker
from engine.workers.synthesis import SynthesisWorker

_true_draws = Seal._draws


def _draws(seal: Seal, numbers: range) -> list[bytes]:
    is_changed = seal.proof.variant is Variant.NON_INTERACTIVE
    return _true_draws(replace(seal, comm_r=b"") if is_changed else seal, numbers)


# This takes effect in every process that imports this module, as each worker below does to find its class.
Seal._draws = _draws


class Synthesis(SynthesisWorker):
    """The usual worker, in a process that has the changed challenges."""


class Aggregation(AggregationWorker):
    """The usual worker, in a process that has the changed challenges."""


class Device(PreparedKeyWorker):
    """Writes only the .vk of each key that it makes in memory, since aggregating and verifying read that."""

    def key(self, circuit: str, progress: Progress) -> KeySource:
        if circuit in WINNING_CIRCUITS or circuit not in CIRCUITS:
            return DeviceWorker.key(self, circuit, progress)
        key = super().key(circuit, progress)
        self.catalog.filecoin.parameters.path(circuit, "vk").write_bytes(key.verifying_key.encoded)
        return key


def run() -> None:
    if sys.argv[1] == "serve":
        classes = WorkerClasses(device=Device, synthesis=Synthesis, aggregation=Aggregation)
        run_service(load_settings(None), classes=classes)
    else:
        main()
