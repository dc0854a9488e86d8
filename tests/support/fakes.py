"""Workers for tests of scheduling and faults. They run in real worker processes, on the real lanes.

`FAKE` computes nothing: its jobs come from `scripted`. `FAKE_DEVICE` parses and synthesises real jobs, and
only pretends to prove them. `FAULTY` proves for real, and spoils what the `Stage` tells it to.
"""

import builtins
import dataclasses
import hashlib
import json
import os
import signal
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from engine import clock
from engine.backends.cpu import CpuBackend
from engine.backends.device import CardMemory, Host
from engine.curves import BLS12_381
from engine.errors import DeviceError, DeviceMemoryError, InputError
from engine.filecoin.circuits import load_circuit
from engine.jobs.payload import read_inputs
from engine.jobs.requests import Inline, Request
from engine.progress import waiting_for_another_process
from engine.specs import JobShape
from engine.workers.classes import WorkerClasses
from engine.workers.device import DeviceWorker
from engine.workers.synthesis import SynthesisWorker
from engine.workers.verification import VerificationWorker

GIB = 2**30
SCRIPT_BYTES = 512


class Stage:
    """Flags and a log in a folder, which a test and its workers share."""

    VARIABLE = "TEST_STAGE"

    def __init__(self):
        self._folder = Path(os.environ[self.VARIABLE])

    def set(self, flag, value=True):
        new = self._folder / f"new {threading.get_native_id()}"
        new.write_text(json.dumps(value))
        new.replace(self._folder / flag)

    def clear(self, flag):
        (self._folder / flag).unlink(missing_ok=True)

    def get(self, flag, default=None):
        try:
            return json.loads((self._folder / flag).read_text())
        except FileNotFoundError:
            return default

    def hold_while(self, flag, is_wanted=lambda: True):
        with waiting_for_another_process():
            while self.get(flag) and is_wanted():
                time.sleep(0.005)

    def misbehave(self, place):
        """Does once what the flag "hang in PLACE" says: "sleep" for ever, or "compute" for 3 s."""
        if how := self.get(f"hang in {place}"):
            self.clear(f"hang in {place}")
            end = time.monotonic() + 3
            while how == "compute" and time.monotonic() < end:
                pass
            if how == "sleep":
                threading.Event().wait()

    def write(self, **entry):
        with (self._folder / "log").open("a") as log:
            log.write(json.dumps(entry) + "\n")

    def read(self, event):
        lines = (self._folder / "log").read_text().splitlines() if (self._folder / "log").exists() else []
        return [entry for entry in map(json.loads, lines) if entry["event"] == event]


def scripted(id, circuit="wpost-2k", partitions=1, crash=None, **request):
    """A job for `FAKE`. `crash` names the worker that it kills: "synthesis" or "device"."""
    script = {"tag": id, "circuit": circuit, "partitions": partitions, "crash": crash}
    return Request("porep", [Inline(json.dumps(script).encode())], id=id, **request)


def fake_proof(id, partitions=1):
    return b"".join(f"{id}/{partition}".encode().ljust(192) for partition in range(partitions))


def _crash():
    os.kill(os.getpid(), signal.SIGKILL)


def script_bytes(inputs):
    return b"".join(source.data for source in read_inputs(inputs.payload, inputs.spool))


class FakeSynthesiser(SynthesisWorker):
    """While the Stage's "raise in synthesis" names a built-in exception, it raises that."""

    def __init__(self, catalog):
        if Stage.VARIABLE in os.environ and Stage().get("broken synthesis"):
            raise ImportError
        super().__init__(catalog)

    def prepare(self, circuit):
        pass

    def parse(self, inputs):
        script = json.loads(script_bytes(inputs))
        return JobShape(script["circuit"], script["partitions"], None)

    def synthesise(self, inputs, partition, slot):
        script, stage = json.loads(script_bytes(inputs)), Stage()
        stage.write(event="synthesis", tag=script["tag"])
        stage.hold_while(f"hold synthesis of {script['tag']}")
        stage.misbehave("synthesis")
        if name := stage.get("raise in synthesis"):
            raise getattr(builtins, name)("a private value")
        if script["crash"] == "synthesis":
            _crash()
        if script["crash"] == f"partition {partition}":
            raise InputError(f"partition {partition} is bad")
        text = json.dumps(script | {"partition": partition}).ljust(SCRIPT_BYTES)
        slot.map()[:SCRIPT_BYTES] = np.frombuffer(text.encode(), np.uint8)
        return []


class _FakeProver:
    runs_beside = False

    def __init__(self, circuit, ordinal, plan):
        self._plan = plan
        self.circuit, self._name, self._ordinal = load_circuit(circuit), circuit, ordinal

    def close(self):
        Stage().write(event="unload", circuit=self._name)

    def leave_device(self):
        Stage().write(event="leave", circuit=self._name)

    def upload(self, witness):
        try:
            return json.loads(witness.numbers.reshape(-1)[: SCRIPT_BYTES // 8].tobytes())
        except ValueError:
            return {"tag": hashlib.sha256(witness.numbers).hexdigest(), "partition": 0, "crash": None}

    def compute(self, batch, lane, urgency):
        stage = Stage()
        stage.write(
            event="batch", lane=lane, gpu=self._ordinal, tags=[member.wires["tag"] for member in batch]
        )
        stage.misbehave("device")
        plan = self._plan
        if plan.resident > stage.get("most resident", plan.resident) or plan.work > stage.get(
            "most work", plan.work
        ):
            raise DeviceMemoryError("the GPU has too little free memory")
        for member in batch:
            with member.stage("evaluation"):
                stage.hold_while(f"hold {lane}", member.is_wanted)
            if member.wires["crash"] == "device":
                _crash()
            with member.stage("msm_h"):
                member.sums["h"] = ["{tag}/{partition}".format(**member.wires).encode()]
            member.finished()


class _FakeCard(Host):
    def stalled_checks(self):
        stage = Stage()
        stalled = stage.get("stalled", 0)
        stage.clear("stalled")
        return stalled

    def memory(self):
        stage = Stage()
        total = stage.get(f"card {self.ordinal}", stage.get("card", 80 * GIB))
        return CardMemory(total, total - stage.get(f"others {self.ordinal}", stage.get("others", 0)), 0)

    def limit_memory(self, size):
        if Stage().get("crash once up"):
            raise ZeroDivisionError


class _Resized(DeviceWorker):
    """The Stage's "sizes" overrides footprints. "work" stands for every size of working memory."""

    def footprint(self, circuit):
        sizes = Stage().get("sizes", {}).get(circuit, {})
        if work := sizes.pop("work", None):
            sizes |= {f"{kind}_work": work for kind in ("least", "unspilled", "ample", "most")}
        return dataclasses.replace(super().footprint(circuit), **sizes)


class FakeDeviceWorker(_Resized):
    """As cuda, it is one of the Stage's "gpus", of "card" bytes, and has one of its "uuids"."""

    def count_gpus(self):
        return Stage().get("gpus", 1)

    def open(self, backend, ordinal):
        Stage().hold_while("hold start")
        if Stage().get(f"broken {ordinal}"):
            raise DeviceError("cannot use the GPU (it fell off the bus)")
        self._ordinal, opened = ordinal, CpuBackend(BLS12_381)
        opened.device = _FakeCard("cuda (fake)") if backend == "cuda" else opened.device
        opened.device.ordinal = ordinal
        if uuids := Stage().get("uuids"):
            opened.device.uuid = uuids[ordinal]
        return opened

    def key(self, circuit, progress):
        if Stage().get("no keys"):
            raise InputError("the key is missing")
        return SimpleNamespace(verifying_key=SimpleNamespace(packed=b""))

    def prover(self, circuit, key, plan, progress):
        Stage().write(event="load", circuit=circuit, **dataclasses.asdict(plan))
        if Stage().get("hold load") in (True, circuit):
            Stage().hold_while("hold load", lambda: progress("Loading parameters", 0, 1) or True)
        return _FakeProver(circuit, self._ordinal, plan)


class FakeVerifier(VerificationWorker):
    def prepare(self, key):
        pass

    def sum_inputs(self, key, inputs):
        return b""

    def assemble(self, key, sums, inputs):
        if Stage.VARIABLE in os.environ:
            Stage().misbehave("verification")
        return sums["h"][0].ljust(192), clock.now()


def _failing_in_turn(allocate):
    stage, counting = Stage(), threading.Lock()

    def failing(*arguments):
        with counting:
            if (left := stage.get("fail allocation")) is not None:
                stage.set("fail allocation", left - 1 if left else None)
                if not left:
                    raise DeviceMemoryError("the GPU has too little free memory")
        return allocate(*arguments)

    return failing


class FaultyDeviceWorker(_Resized):
    """ "spoil" is how many MSMs over h are to come out wrong; "fail allocation" is which one is to fail."""

    def open(self, backend, ordinal):
        if backend == "cuda":
            from engine.backends.gpu import Gpu

            # Below the back end, so that CuPy's own arrays count too.
            Gpu._allocate = _failing_in_turn(Gpu._allocate)
        opened, stage = super().open(backend, ordinal), Stage()
        start_msm = opened.start_msm

        def spoiled(group, points, scalars, index=None):
            if stage.get("endless kernel"):
                import cupy

                stage.clear("endless kernel")
                source = 'extern "C" __global__ void spin(volatile int* flag) { while (!*flag); }'
                cupy.RawKernel(source, "spin")((1,), (1,), (cupy.zeros(1, "int32"),))
            if index is None and len(points) > 1000 and (left := stage.get("spoil")):
                stage.set("spoil", left - 1)
                return lambda: group.generator
            return start_msm(group, points, scalars, index)

        opened.start_msm = spoiled
        if backend != "cuda":
            opened.empty = _failing_in_turn(opened.empty)
        return opened

    def prover(self, circuit, key, plan, progress):
        prover, stage = super().prover(circuit, key, plan, progress), Stage()
        compute = prover.compute

        def with_scratch(*arguments):
            # A small proof is launched from its recording, and so makes no call of the back end.
            if size := stage.get("scratch bytes"):
                stage.clear("scratch bytes")
                self.backend.empty((size // 8,))
            compute(*arguments)

        prover.compute = with_scratch
        return prover


FAKE_DEVICE = WorkerClasses(device=FakeDeviceWorker, verification=FakeVerifier)
FAKE = dataclasses.replace(FAKE_DEVICE, synthesis=FakeSynthesiser)
FAULTY = WorkerClasses(device=FaultyDeviceWorker)
