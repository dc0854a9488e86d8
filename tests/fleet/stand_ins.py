"""What a coordinator and its workers run in tests, beside support.fakes. As a module it is the command.

python -m fleet.stand_ins worker|serve TARGETS CONFIG
"""

import json
import os
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random
from types import SimpleNamespace

from support.fakes import FAKE, FAULTY, FakeChecker, FakeDeviceWorker, FakeSynthesiser, Stage

from engine.errors import InputError, ProofError
from engine.filecoin.post import FIRST_WINDOW, Challenger
from engine.filecoin.samples.post import vanilla_proofs
from engine.fleet.orders import Excerpt
from engine.pipeline.host_work import Checker
from engine.pipeline.plant import Targets
from engine.pipeline.requests import Inline, Request


class FakeDivider(FakeSynthesiser):
    """For jobs from `scripted`, whose one public input is the text that their proof must have."""

    def verifying_key(self, circuit):
        return b""

    def divide(self, job, payload, folder, partition):
        script = (folder / payload.spool).read_bytes()
        return Excerpt(payload, script), [f"{json.loads(script)['tag']}/{partition}"]

    def check_input(self, job, payload, folder, partition):
        if json.loads((folder / payload.spool).read_bytes())["crash"] == f"partition {partition}":
            raise InputError(f"partition {partition} is bad")


class MisledDivider(FakeDivider):
    """It has a key of its own for winning-2k, and reads another statement from the job "misread"."""

    def verifying_key(self, circuit):
        return b"other" if circuit == "winning-2k" else b""

    def divide(self, *order):
        excerpt, public_inputs = super().divide(*order)
        return excerpt, [text.replace("misread", "other") for text in public_inputs]


class OtherKeyDevice(FakeDeviceWorker):
    def key(self, circuit, progress):
        return SimpleNamespace(verifying_key=SimpleNamespace(packed=b"other"))


class FakeAuditor(FakeChecker):
    def verify(self, key, inputs, proof):
        if proof != inputs[0].encode().ljust(192):
            raise ProofError("the pairing check fails")


class LyingChecker(Checker):
    """While "lie" is set, it answers with its first proof, which is valid for another statement."""

    def finish(self, key, sums, inputs):
        proof, assembled = super().finish(key, sums, inputs)
        self._first = getattr(self, "_first", proof)
        return self._first if Stage().get("lie") else proof, assembled


def window_post(registered_proof=FIRST_WINDOW, id=None):
    """Three partitions, the last one short, with the sectors out of order."""
    proofs = vanilla_proofs(Challenger(registered_proof, bytes(32)), 5, Random(0))
    fields = {"registered_proof": registered_proof, "randomness": "00" * 32}
    return Request("window-post", [Inline(proof) for proof in reversed(proofs)], fields, id)


TARGETS = {
    "fake": FAKE,
    "timed": replace(FAKE, device="fleet.timed:TimedDevice", synthesis="fleet.timed:TimedSynthesiser"),
    "padding": Targets(synthesis="fleet.timed:PaddingDivider", verification="fleet.stand_ins:FakeAuditor"),
    "misled": Targets(synthesis="fleet.stand_ins:MisledDivider", verification="fleet.stand_ins:FakeAuditor"),
    "other key": replace(FAKE, device="fleet.stand_ins:OtherKeyDevice"),
    "faulty": replace(FAULTY, verification="fleet.stand_ins:LyingChecker"),
    "coordinator": Targets(
        synthesis="fleet.stand_ins:FakeDivider", verification="fleet.stand_ins:FakeAuditor"
    ),
}

if __name__ == "__main__":
    from cuzk_tui.fleet import run_worker
    from cuzk_tui.serving import run_service
    from engine.config import load_settings
    from engine.fleet import member, servers, worker

    # As on conda-forge's Python.
    vars(os).pop("memfd_create", None)
    if version := Stage().get("version"):
        member.VERSION = version
    if port := Stage().get("closed_port"):
        # As behind a firewall: nothing answers where it says that it listens.
        closed = f"tls://127.0.0.1:{port}"
        worker.Worker = partial(servers.Worker, contact_address=closed)
    command, targets, config = sys.argv[1:]
    run = {"worker": run_worker, "serve": run_service}[command]
    run(load_settings(Path(config)), targets=TARGETS[targets])
