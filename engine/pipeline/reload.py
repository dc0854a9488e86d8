"""Reading the settings again in a running service or worker, and applying those that can change."""

import asyncio
import operator
from collections import Counter
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, asynccontextmanager, contextmanager, nullcontext

from engine import clock
from engine.catalog import Catalog
from engine.concurrency.tasks import Notify, TaskOwner
from engine.concurrency.waiting import Changes
from engine.config import KEYS, Settings, settings_from
from engine.errors import InputError, KeyInUseError, about, as_cuzk_error
from engine.jobs.orders import Reloaded
from engine.pipeline.executor import Executor

LIVE_KEYS = (
    "gateway",
    "preload",
    "memory.host",
    "memory.gpu",
    "jobs.input_folders",
    "jobs.max_queued",
    "log.level",
    "log.format",
    "circom.memory",
    "circom.seconds",
    "circuits",
)
"""The settings that a reload applies. Any other needs a restart."""
KEY_WAIT_SECONDS = 15.0
_POLL_SECONDS = 0.01


class Reloader:
    """Gives an executor new settings: all that can change, or after an error none."""

    def __init__(
        self,
        executor: Executor,
        tasks: TaskOwner,
        notify: Notify,
        circuits_in_use: Callable[[], Collection[str | None]],
        holding_jobs_back: Callable[[], AbstractContextManager[None]] = nullcontext,
    ) -> None:
        self._executor, self._tasks, self._notify = executor, tasks, notify
        self._circuits_in_use, self._holding_jobs_back = circuits_in_use, holding_jobs_back
        self.read: Callable[[], Settings] | None = None
        """Reads the settings from where they came at the start. It may block."""
        self.listeners: list[Callable[[Settings], None]] = []
        """Each is called with the settings that are in force after a reload."""
        self._one_at_a_time = asyncio.Lock()
        self._calls: Counter[str | None] = Counter()
        """How many calls are within `keeping`, for each circuit."""
        self._being_removed: set[str] = set()
        self._removals = Changes()

    @asynccontextmanager
    async def keeping(self, circuit: str | None) -> AsyncIterator[None]:
        """No reload removes the circuit during the block, which first waits out one that is doing so."""
        await self._removals.until(lambda: circuit not in self._being_removed)
        self._calls[circuit] += 1
        try:
            yield
        finally:
            self._calls -= Counter([circuit])

    async def reload(self) -> Reloaded:
        """Logs its outcome too. Any failure is an InputError."""
        async with self._one_at_a_time:
            try:
                outcome = await self._reload()
            except Exception as raised:
                error = as_cuzk_error(raised)
                self._notify("error", f"Cannot reload, so the old settings stay: {error}")
                raise InputError(f"the old settings stay: {error}") from None
        self._notify("warning" if outcome.needs_restart else "info", f"Reloaded. {outcome}")
        return outcome

    async def _reload(self) -> Reloaded:
        if not self.read:
            raise InputError("this node was not started from a config file")
        executor = self._executor
        old, wanted = _values(executor.settings), _values(await asyncio.to_thread(self.read))
        changed = [key for key in KEYS if wanted[key] != old[key]]
        settings = settings_from(old | {key: wanted[key] for key in LIVE_KEYS})
        catalog = await asyncio.to_thread(_catalog_of, settings)
        with_new_files = await self._check_new_files(catalog)
        deadline = clock.now() + KEY_WAIT_SECONDS
        with self._removing(set(executor.catalog.names) - set(catalog.names)):
            await _until_none(lambda: [name for name in self._being_removed if self._calls[name]], deadline)
            with self._holding_jobs_back():
                await _until_none(lambda: filter(self._is_in_use, self._replaced_by(catalog)), deadline)
            # Nothing below waits, so no job sees some settings changed and others not.
            replaced = self._replaced_by(catalog)
            if settings.memory != executor.settings.memory:
                executor.check_budgets(settings, replaced)
            self._apply(settings, catalog, replaced)
        if set(with_new_files) - set(replaced):
            changed.append("circuits")
        return Reloaded(
            applied=[key for key in KEYS if key in changed and key in LIVE_KEYS],
            new_keys=[circuit for circuit in replaced if circuit in catalog.names],
            needs_restart=[key for key in changed if key not in LIVE_KEYS],
        )

    async def _check_new_files(self, catalog: Catalog) -> list[str]:
        """Names the circuits whose files have changed, and raises an InputError if one is unusable.

        The others are left alone, so that a standing fault of one circuit stops no reload.
        """
        circuits = catalog.circom.changed_since(self._executor.catalog.circom)
        for circuit in circuits:
            with about(f"circuits.{circuit}"):
                await self._executor.pools.check_circuit(catalog, circuit)
        return circuits

    @contextmanager
    def _removing(self, circuits: set[str]) -> Iterator[None]:
        self._being_removed = circuits
        try:
            yield
        finally:
            self._being_removed = set()
            self._removals.announce()

    def _replaced_by(self, catalog: Catalog) -> list[str]:
        """The circuits whose keys the catalog replaces or removes."""
        return catalog.circom.replaced_since(self._executor.catalog.circom)

    def _is_in_use(self, circuit: str) -> bool:
        return circuit in self._circuits_in_use() or self._executor.is_key_in_use(circuit)

    def _apply(self, settings: Settings, catalog: Catalog, replaced: list[str]) -> None:
        executor, old = self._executor, self._executor.settings
        executor.settings = settings
        for circuit in replaced:
            executor.forget_key(circuit)
        executor.use_catalog(catalog)
        if settings.memory != old.memory:
            executor.use_budgets(settings.memory)
        for circuit in set(old.preload) - set(settings.preload):
            executor.stop_preloading(circuit)
        added = [circuit for circuit in settings.preload if circuit not in old.preload or circuit in replaced]
        self._tasks.spawn("preload", self._preload(added))
        for listener in self.listeners:
            listener(settings)

    async def _preload(self, circuits: list[str]) -> None:
        """A key can take minutes, so a reload does not wait for it."""
        for circuit in circuits:
            try:
                await self._executor.preload_if_configured(circuit)
            except Exception as error:
                self._notify("error", f"Cannot preload {circuit}: {as_cuzk_error(error)}")


async def _until_none(busy_circuits: Callable[[], Iterable[str]], deadline: float) -> None:
    while busy := next(iter(busy_circuits()), None):
        if clock.now() > deadline:
            raise KeyInUseError(
                f"the key of {busy} is in use. Pause the node, and reload once its jobs have ended"
            )
        await asyncio.sleep(_POLL_SECONDS)


def _values(settings: Settings) -> dict[str, object]:
    return {key: operator.attrgetter(key)(settings) for key in KEYS}


def _catalog_of(settings: Settings) -> Catalog:
    catalog = Catalog.of(settings)
    with about("preload"):
        for circuit in settings.preload:
            catalog.check(circuit)
    return catalog
