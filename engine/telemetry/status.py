"""Putting a node's status together, and estimating when its jobs will finish."""

import itertools
from dataclasses import dataclass

from engine import clock
from engine.config import Settings
from engine.jobs.messages import JobReport, NodeState, Priority, StandingFault, State, Status, on_wall_clock
from engine.scheduling.queue import JobQueue
from engine.telemetry.monitor import Monitor
from engine.telemetry.stats import Stats
from engine.version import VERSION

LISTED_JOBS = 200
"""How many unfinished jobs a status holds."""


@dataclass
class StatusReporter:
    """Reads the queue, the statistics and the executor's monitor, and changes none of them."""

    settings: Settings
    queue: JobQueue
    stats: Stats
    monitor: Monitor

    def status(self, state: NodeState, circuits: list[str], faults: list[StandingFault]) -> Status:
        now, stats, monitor, running = clock.now(), self.stats, self.monitor, len(self.queue.running)
        queued = len(self.queue.by_id) - running
        results = [report for report in stats.results if report.id not in self.queue.by_id]
        workers = monitor.workers()
        theirs = [StandingFault(f.cause, f"{w.name}: {f.text}") for w in workers or () for f in w.faults]
        return Status(
            node=self.settings.node_name,
            version=VERSION,
            time=clock.to_wall(now),
            started=clock.to_wall(stats.started),
            state=state,
            dev=self.settings.dev,
            queued=queued,
            running=running,
            done=stats.counts[State.DONE],
            failed=stats.counts[State.FAILED],
            cancelled=stats.counts[State.CANCELLED],
            missed_deadlines=stats.missed_deadlines,
            host=monitor.host(),
            devices=monitor.devices(),
            stages=monitor.stages(queued),
            bottleneck=monitor.bottleneck(queued, bool(self.queue.open)),
            throughput=stats.throughput(now),
            jobs=[*self.unfinished_jobs(LISTED_JOBS), *results],
            spans=on_wall_clock(stats.recent_spans),
            notices=list(stats.notices),
            circuits=circuits,
            workers=workers,
            faults=[*faults, *theirs],
        )

    def unfinished_jobs(self, most: int) -> list[JobReport]:
        """The first jobs in the queue's order, with estimates for as far as there are measurements."""
        reports = [job.report(self.settings.dev) for job in itertools.islice(self.queue.in_order(), most)]
        finish, devices = clock.to_wall(clock.now()), self.monitor.devices_up()
        computing, ahead = [report for report in reports if "device" in report.partitions], set()
        for report in reports if devices else ():
            ahead.add(report.id)
            if (seconds := self.stats.seconds_left(report)) is None:
                break
            finish += seconds / devices
            # Only a critical job passes what a device has already begun.
            is_critical = report.priority == Priority.CRITICAL
            running_behind = [] if is_critical else [other for other in computing if other.id not in ahead]
            delays = [self.stats.seconds_left(other, steps=("device",)) for other in running_behind]
            report.estimate = None if None in delays else finish + sum(filter(None, delays)) / devices
        return reports
