"""A fleet of real processes on loopback."""

import os
import socket
import subprocess
import sys
from contextlib import asynccontextmanager
from unittest.mock import patch

import psutil
from msgspec.structs import replace
from support.command import CUZK
from support.engines import settings_for, until
from support.fakes import Stage
from support.paths import ROOT

from engine.fleet.certs import make_certs
from engine.fleet.executor import FleetExecutor
from engine.pipeline.engine import Engine
from fleet.command import CLASSES

# Linux shares the cores out by session, so each host gets one. It still dies with this process. A preexec_fn
# would need a fork, in which the threads that gRPC starts again can crash the child.
_APART = ["setsid", "setpriv", "--pdeathsig", "KILL"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


class Host:
    """One command, with a Stage of its own."""

    def __init__(self, folder, name, command, flags):
        self.name, self._log = name, folder / "log"
        (folder / "stage").mkdir(exist_ok=True)
        with patch.dict(
            os.environ, {Stage.VARIABLE: str(folder / "stage"), "PYTHONPATH": f"{ROOT}/tests:{ROOT}"}
        ):
            self.stage = Stage()
            for flag, value in flags.items():
                self.stage.set(flag, value)
            with self._log.open("w") as log:
                self.process = subprocess.Popen([*_APART, *map(str, command)], stderr=log)

    @property
    def log(self):
        return self._log.read_text()

    def tags(self, event="synthesis"):
        """The jobs of which it has begun a partition, once for each."""
        return [entry["tag"] for entry in self.stage.read(event)]

    def ports(self):
        connections = psutil.Process(self.process.pid).net_connections("tcp")
        return {each.laddr.port for each in connections if each.status == psutil.CONN_LISTEN}

    def kill(self):
        self.process.kill()
        self.process.wait()


class Hosts:
    def __init__(self, folder):
        self.folder, self.certs, self.port = folder, folder / "certs", free_port()
        self.address, self._started = f"tls://127.0.0.1:{self.port}", []
        make_certs(self.certs)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for host in self._started:
            host.kill()

    def start(self, name, *command, **flags):
        (self.folder / name).mkdir(exist_ok=True)
        self._started.append(Host(self.folder / name, name, command, flags))
        return self._started[-1]

    def config(self, name, backend, lines):
        cluster = f'cluster.address = "{self.address}"\ncluster.certs = "certs"\n'
        path = self.folder / f"{name}.toml"
        path.write_text(f'dev = true\nnode = "{name}"\nbackend = "{backend}"\n{cluster}{lines}')
        return path

    def worker(self, name, classes="fake", lines="", backend="cpu", **flags):
        """On the CPU it has three seats. With no classes it is the real command."""
        config = self.config(name, backend, f"pipeline.synthesis_workers = 1\n{lines}")
        if classes:
            command = (sys.executable, "-m", "fleet.command", "worker", classes, config)
            return self.start(name, *command, **flags)
        return self.start(name, *CUZK, "worker", self.address, "--certs", self.certs, "--config", config)

    @asynccontextmanager
    async def coordinator(self, *workers, classes="coordinator", preload=(), **given):
        """In this process, once the workers have joined. With no classes it is the real one."""
        cluster = {"cluster__address": self.address, "cluster__certs": self.certs}
        settings = replace(settings_for(self.folder, **cluster, **given), preload=list(preload))
        async with Engine(settings, classes and CLASSES[classes], executor=FleetExecutor) as engine:
            await engine.ready()
            for worker in workers:
                await in_state(engine, worker, "ready")
            yield engine


def shown(engine, host):
    return next((worker for worker in engine.status().workers if worker.name == host.name), None)


async def in_state(engine, host, state):
    def is_so():
        assert state == "gone" or host.process.poll() is None, host.log
        return (worker := shown(engine, host)) and worker.state == state and worker

    return await until(is_so)


def notices(engine):
    return "\n".join(notice.text for notice in engine.status().notices)


async def proof_of(engine, id):
    report = await engine.result(id)
    assert report.state == "done", report.error
    return report.proof
