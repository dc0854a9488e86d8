"""Job stores with no engine around them, and what release 0.1.0 left on disk."""

import shutil
import sqlite3
from contextlib import asynccontextmanager, closing

from engine import clock
from engine.catalog import Catalog
from engine.config import Jobs, Settings
from engine.jobs.payload import hash_inputs, read_task
from engine.jobs.records import Entry
from engine.jobs.store import Store
from support.paths import DATA

RELEASED = DATA / "release-0.1.0"


def released(name, folder):
    return shutil.copytree(RELEASED / name, folder / name)


@asynccontextmanager
async def opened(folder, **limits):
    """A store, with its unfinished jobs as `entries` and its notices as `said`."""
    said = []
    store = Store(folder, Jobs(**limits), lambda level, text: said.append(text))
    try:
        store.entries, store.said = await store.open(), said
        yield store
    finally:
        await store.close()


async def add(store, request):
    payload = hash_inputs(request, None)
    digest = store.digests.of(payload)
    entry = Entry(
        request.id, request.kind, digest, request.priority, request.deadline, clock.now(), payload.size
    )
    await store.add(entry, payload, request.inline)


async def task_in(store, id):
    async with store.inputs(id) as inputs:
        return read_task(Catalog.of(Settings()), inputs.payload, inputs.spool)


def query(folder, statement):
    with closing(sqlite3.connect(folder / "jobs.sqlite")) as db, db:
        return db.execute(statement).fetchall()


def spool_names(folder):
    return {file.name for file in (folder / "spool").iterdir()}


def kept_names(folder):
    return {name for (name,) in query(folder, "SELECT spool FROM kept WHERE spool IS NOT NULL")}
