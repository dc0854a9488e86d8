"""Checks of the key files, and of which circuits this host has the keys and the memory to prove."""

import functools
import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from msgspec import Struct

from cuzk_tui.checks.finding import Finding
from cuzk_tui.checks.gpu import UsableCard
from engine.backends.cpu import CpuBackend
from engine.catalog import Catalog
from engine.config import Settings, format_size
from engine.curves import BLS12_381
from engine.errors import InputError
from engine.filecoin.circuits import CIRCUITS, load_circuit
from engine.filecoin.fetch_lock import is_being_fetched
from engine.filecoin.key_files import open_proving_key
from engine.filecoin.parameters import SRS, Parameters
from engine.groth16.plan import footprint
from engine.scheduling.budget import host_budget, process_bytes


class Verdict(Struct):
    """Whether this host can prove one circuit, and if not, why and what to do."""

    circuit: str
    keys: Literal["present", "missing", "unusable"]
    fit: Literal["resident", "streamed", "too large"] | None = None
    """None unless the circuit was sized, which means compiling it."""
    can_prove: bool | None = False
    """None if the keys are no obstacle, but the circuit was not sized."""
    why: str = ""
    fix: str | None = None
    sample_seconds: float | None = None
    """How long its sample took, if one was proved and verified."""


def is_coordinator_only(settings: Settings) -> bool:
    """Whether the host is in a fleet with verifying keys alone, which is all that a coordinator needs."""
    parameters = Parameters.of(settings)
    return bool(settings.cluster.address and parameters.survey()) and not any(
        map(parameters.has_both, CIRCUITS)
    )


@dataclass(frozen=True)
class CircuitChecks:
    """Judges each circuit by its key files, and by the memory of the host and of its largest card."""

    settings: Settings
    cards: list[UsableCard]
    has_backend: bool

    @functools.cached_property
    def catalog(self) -> Catalog:
        return Catalog.of(self.settings)

    @property
    def parameters(self) -> Parameters:
        return self.catalog.filecoin.parameters

    def has_files(self, circuit: str) -> bool:
        return circuit in CIRCUITS and self.parameters.has_both(circuit)

    def judge(self, circuit: str, is_sized: bool) -> Verdict:
        if circuit in self.catalog.circom.registered:
            return self._judge_registered(circuit)
        verdict = Verdict(circuit, "present" if self.has_files(circuit) else "missing")
        if is_sized and self.has_backend:
            self._size(verdict)
        if verdict.keys == "present" and (fault := self._fault_of_keys(circuit)):
            verdict.keys, verdict.why = "unusable", fault
            folder = self.parameters.path(circuit, "vk").parent
            is_dev = self.settings.dev and folder == self.parameters.folder
            remake = "Remove both files, and they are made again."
            verdict.fix = remake if is_dev else _how_to_replace(folder, circuit)
        if self.has_backend and (
            verdict.keys == "present" or (verdict.keys == "missing" and self.settings.dev)
        ):
            verdict.can_prove = verdict.fit and verdict.fit != "too large"
        return verdict

    def findings(self, verdicts: list[Verdict], required: Collection[str]) -> list[Finding]:
        """The host must be able to prove each circuit that is `required`, and something in any case."""
        findings = [self._folder(verdicts), *self._unpublished_keys(verdicts), *self._prepared_keys(verdicts)]
        findings += self._srs()
        for each in verdicts:
            if each.keys == "unusable":
                check = "parameters" if each.circuit in CIRCUITS else "circuits"
                findings.append(Finding(check, "problem", each.why, each.fix))
            elif each.fit == "too large" and (each.circuit in required or each.keys == "present"):
                found, is_required = f"{each.circuit} {each.why}", each.circuit in required
                findings.append(Finding("circuits", "problem" if is_required else "warning", found, each.fix))
            if each.keys == "missing" and each.circuit in required and not self.settings.dev:
                fix = f"Fetch them with `cuzk params fetch {each.circuit}`."
                findings.append(Finding("parameters", "problem", f"{each.circuit} has no keys", fix))
        return findings + self._uselessness(verdicts)

    def _uselessness(self, verdicts: list[Verdict]) -> list[Finding]:
        """A problem if no job that the host is configured for could be proved."""
        # A circuit that was not sized is larger than the smallest, which always are.
        provable = {each.circuit for each in verdicts if each.can_prove}
        if is_coordinator_only(self.settings):
            return [Finding("circuits", "ok", "with verifying keys alone, this host can coordinate a fleet")]
        if not provable:
            found = "this host can prove no circuit"
        elif self.settings.grpc.listen and provable.isdisjoint(CIRCUITS):
            found = "grpc.listen is set, but this host can prove none of Filecoin's circuits"
        elif self._lacks_winning_key():
            found = "grpc.listen is set, but there is no WinningPoSt key"
            fix = "Fetch it with `cuzk params fetch`. If this node only seals, set preload_winning = false."
            return [Finding("circuits", "problem", found, fix)]
        else:
            return []
        too_large = next((each for each in verdicts if each.fit == "too large"), None)
        if too_large and self.settings.dev and not provable:
            return [
                Finding("circuits", "problem", f"{found}: {too_large.circuit} {too_large.why}", too_large.fix)
            ]
        return [Finding("circuits", "problem", found, "Follow the advice above.")]

    def _lacks_winning_key(self) -> bool:
        settings = self.settings
        # A coordinator's proving keys are on its workers.
        is_needed = settings.grpc.listen and settings.preload_winning and not settings.cluster.address
        return bool(is_needed) and not settings.dev and not self.catalog.critical_circuits()

    def _srs(self) -> Iterator[Finding]:
        """Most providers never aggregate, so a missing SRS is no fault."""
        if not self.parameters.has_both(SRS):
            if not self.settings.dev and self.parameters.survey():
                found = "there is no SRS, which only non-interactive seals and aggregates need"
                yield Finding("parameters", "skipped", found, "Fetch it with `cuzk params fetch srs`.")
            return
        try:
            self.parameters.srs(proofs=2)
        except InputError as error:
            folder = self.parameters.path(SRS, SRS).parent
            is_dev = self.settings.dev and folder == self.parameters.folder
            fix = "Remove it, and it is made again." if is_dev else _how_to_replace(folder, SRS)
            yield Finding("parameters", "problem", str(error), fix)

    def _unpublished_keys(self, verdicts: list[Verdict]) -> Iterator[Finding]:
        """Finds development keys in the production folder that no verdict has named already."""
        production = Parameters.at(self.settings.params, dev=False)
        named = {each.circuit for each in verdicts if each.keys == "unusable"}
        for circuit, is_published in production.survey().items():
            if not is_published and circuit not in named:
                found = f"{production.path(circuit, 'vk')}: is damaged, or a development key"
                fix = _how_to_replace(production.folder, circuit)
                yield Finding("parameters", "warning" if self.settings.dev else "problem", found, fix)

    def _prepared_keys(self, verdicts: list[Verdict]) -> Iterator[Finding]:
        """Finds prepared keys whose headers are wrong, and those that a GPU host should have and lacks."""
        prepared = self.catalog.filecoin.prepared
        for circuit in (
            each.circuit for each in verdicts if each.keys == "present" and each.circuit in CIRCUITS
        ):
            try:
                if prepared.is_present(circuit):
                    prepared.check_header(circuit)
                elif self.cards and (advice := prepared.advice(circuit)):
                    yield Finding("parameters", "warning", f"{circuit} has no prepared key", f"{advice}.")
            except InputError as error:
                fix = f"It is passed over until you run {prepared.command(circuit)}."
                yield Finding("parameters", "warning", str(error), fix)

    def _judge_registered(self, circuit: str) -> Verdict:
        try:
            self.catalog.circom.registered[circuit].check()
        except InputError as error:
            fix = f"Replace the file, or correct circuits.{circuit} in the config."
            return Verdict(circuit, "unusable", why=str(error), fix=fix)
        verdict = Verdict(circuit, "present")
        if self.has_backend:
            self._size(verdict)
            verdict.can_prove = verdict.fit != "too large"
        return verdict

    def _folder(self, verdicts: list[Verdict]) -> Finding:
        folder = self.parameters.folder
        count = sum(each.keys == "present" and each.circuit in CIRCUITS for each in verdicts)
        found = f"{folder} has keys for {count} of {len(CIRCUITS)} circuits"
        if os.path.lexists(folder) and not (folder.is_dir() and os.access(folder, os.R_OK | os.X_OK)):
            fix = "Give this user access to it, or name another with --params."
            return Finding("parameters", "problem", f"{folder} is not a folder that can be read", fix)
        if self.settings.dev:
            fix = "No chain accepts their proofs. For real ones, turn dev off."
            return Finding("parameters", "warning", f"{found}: development keys, made as needed", fix)
        if not count and not is_coordinator_only(self.settings):
            fix = "Fetch them with `cuzk params fetch 32GiB`, or name their folder with --params."
            return Finding("parameters", "warning", found, fix)
        return Finding("parameters", "ok", f"{found}; `cuzk params check` reads them in full")

    def _fault_of_keys(self, circuit: str) -> str | None:
        """Says what is wrong with the pair of key files, as far as their headers and sizes show."""
        try:
            verifying = self.parameters.verifying_key(circuit)
            proving = open_proving_key(self.parameters.path(circuit, "params"), load_circuit(circuit))
        except InputError as error:
            return str(error)
        is_pair = proving.verifying_key.encoded == verifying.encoded
        return None if is_pair else f"{proving.path}: is from another setup than the .vk beside it"

    def _size(self, verdict: Verdict) -> None:
        card = max(self.cards, key=lambda card: card.capacity, default=None)
        layouts = self.catalog.layouts(verdict.circuit)
        need = footprint(card.backend if card else CpuBackend(BLS12_381), *layouts)
        on_device = need.tables + (need.least_work if card else need.most_work)
        budget = host_budget(self.settings.memory.host)
        on_host = process_bytes(self.settings, bool(card), max(len(self.cards), 1)) + need.witness
        on_host += self.catalog.synthesis_bytes(verdict.circuit)
        on_host += need.spill_with(card.capacity - need.tables - need.witness) if card else 0
        limits = [("host", on_host + (0 if card else on_device), budget)]
        limits += [("GPU", on_device + need.witness, card.capacity)] if card else []
        for where, needed, room in limits:
            verdict.why = f"needs {format_size(needed)} of {where} memory, of {format_size(max(room, 0))}"
            if needed > room:
                more = "a larger card" if where == "GPU" else "more RAM or a higher cgroup limit"
                verdict.fit, verdict.fix = (
                    "too large",
                    f"Raise memory.{where.lower()} if it is set, or use {more}.",
                )
                return
        more_needed = need.points + (need.ample_work - need.least_work if card else 0)
        verdict.fit = "resident" if needed + more_needed <= room else "streamed"
        verdict.why += f", and {format_size(more_needed)} more to keep its key there"


def _how_to_replace(folder: Path, circuit: str) -> str:
    if is_being_fetched(folder):
        return "Lotus or Curio is downloading into that folder. Check again when it has finished."
    return f"Fetch the published files with `cuzk params fetch {circuit} --replace`."
