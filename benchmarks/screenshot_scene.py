"""Makes docs/top.svg: the dashboard of a node whose queue is full of sectors, which urgent jobs overtake.

python benchmarks/screenshot_scene.py -o top.svg [--urgent winning-32g] [--load porep-32g] [--count 3]

The keys are made in memory, as `cuzk bench` makes them.
"""

import argparse
import asyncio
import tempfile
from pathlib import Path

from screenshot import capture

from cuzk_tui.bench.harness import Harness, Workload
from cuzk_tui.bench.proofs import overtaking
from cuzk_tui.dashboard.app import Dashboard
from engine.concurrency.tasks import first_of
from engine.config import Settings
from engine.jobs.messages import Priority
from engine.service.node import open_node
from engine.workers.classes import WorkerClasses


async def main(given: argparse.Namespace, folder: Path) -> None:
    settings = Settings(dev=True, node="prover-1", state=folder / "state", preload_winning=False)
    workload = Workload()
    async with open_node(settings, WorkerClasses(device=workload.device_worker)) as node:
        await node.engine.ready()
        harness = Harness(node.engine, folder, workload)
        for circuit in (given.urgent, given.load):
            await harness.prepare(circuit)
        await first_of(
            capture(Dashboard.of(settings, is_light=False), given),
            overtaking(harness, given.urgent, given.load, 10**6, Priority.CRITICAL),
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--urgent", default="winning-32g")
    parser.add_argument("--load", default="porep-32g")
    parser.add_argument("--seconds", type=float, default=30, help="how long to watch before each picture")
    parser.add_argument("--count", type=int, default=3, help="how many pictures, numbered if more than one")
    parser.set_defaults(size="160x48", keys="")
    with tempfile.TemporaryDirectory(prefix="cuzk-") as scratch:
        asyncio.run(main(parser.parse_args(), Path(scratch)))
