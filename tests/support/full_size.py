"""Workers that parse a full-size job for real, and then pretend to prove it in a small circuit's slot."""

import dataclasses
import hashlib
import json

import numpy as np

from engine.catalog import Catalog
from engine.config import Settings
from engine.jobs.payload import read_task
from engine.specs import JobShape
from support.fakes import FAKE, SCRIPT_BYTES, FakeSynthesiser


def fingerprint(task):
    return hashlib.sha256(repr([task.circuit_name, task.public_inputs(0)]).encode()).hexdigest()


class ParsingSynthesiser(FakeSynthesiser):
    """Its jobs' proofs are the `fake_proof` of their `fingerprint`."""

    def parse(self, inputs):
        payload, folder = inputs.payload, inputs.spool
        task = read_task(Catalog.of(Settings()), payload, folder)
        (folder.parent / payload.digest()).write_text(fingerprint(task))
        return JobShape("wpost-2k", task.partitions, task.note)

    def synthesise(self, inputs, partition, slot):
        payload, folder = inputs.payload, inputs.spool
        script = {
            "tag": (folder.parent / payload.digest()).read_text(),
            "partition": partition,
            "crash": None,
        }
        slot.map()[:SCRIPT_BYTES] = np.frombuffer(json.dumps(script).ljust(SCRIPT_BYTES).encode(), np.uint8)
        return []


PARSING = dataclasses.replace(FAKE, synthesis=ParsingSynthesiser)
