"""The processor: it submits each request as it comes, and answers in the order in which the proofs end."""

import logging
from functools import partial
from typing import BinaryIO

from engine.addresses import Tcp, Unix
from engine.concurrency.tasks import TaskGroup, first_of
from engine.concurrency.waiting import Changes
from engine.errors import as_cuzk_error
from engine.service.damocles.pipes import LineReader, LineTooLongError, in_daemon_thread, wait_for_hangup
from engine.service.damocles.tasks import Task, id_of, ready_line, response_line
from engine.service.grpc.client import ServiceClient, open_client

_log = logging.getLogger("cuzk")

MOST_UNSENT_BYTES = 2**28
"""While the requests that the service has not taken are this large, the next ones wait in the pipe."""


async def run_processor(kind: type[Task], address: Tcp | Unix, source: BinaryIO, output: BinaryIO) -> None:
    """Returns when the input has ended and every task is answered, or when nothing reads the output.

    The jobs go on in the service either way, so a worker that starts again finds its proofs there.
    """
    async with open_client(address) as client:
        _log.info("The %s processor sends its tasks to %s", kind.stage, address)
        processor = _Processor(kind, client, LineReader(source, kind.max_line_bytes), output)
        await first_of(processor.run(), in_daemon_thread(partial(wait_for_hangup, output)))


class _Processor:
    """Holds a request only until the service has stored its job."""

    def __init__(self, kind: type[Task], client: ServiceClient, lines: LineReader, output: BinaryIO) -> None:
        self._kind, self._client, self._lines, self._output = kind, client, lines, output
        self._unsent_bytes, self._changes = 0, Changes()

    async def run(self) -> None:
        # The service need not be up, since damocles gives up for good on a processor that is slow to start.
        self._write(ready_line(self._kind.stage))
        try:
            async with TaskGroup() as answers:
                while await self._take_request(answers):
                    await self._changes.until(lambda: self._unsent_bytes < MOST_UNSENT_BYTES)
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None

    async def _take_request(self, answers: TaskGroup) -> bool:
        """Gives False at the end of the input."""
        try:
            line = await in_daemon_thread(self._lines.read)
        except LineTooLongError as error:
            self._refuse(id_of(error.start), error)
            return True
        if line and not line.isspace():
            try:
                id, task = self._kind.parse(line)
            except Exception as error:
                self._refuse(id_of(line), error)
            else:
                self._unsent_bytes += len(line)
                answers.create_task(self._answer(id, task, len(line)))
        return bool(line)

    async def _answer(self, id: int, task: Task, size: int) -> None:
        try:
            try:
                job_id = await task.submit(self._client)
            finally:
                # The wait for the proof may be long, and needs none of the input.
                del task
                self._unsent_bytes -= size
                self._changes.announce()
            _log.info("Request %d is the job %s", id, job_id)
            proof = await self._client.await_proof(job_id)
        except Exception as error:
            self._refuse(id, error)
        else:
            _log.info("Request %d is proved", id)
            self._write(response_line(id, self._kind.output(proof)))

    def _refuse(self, id: int | None, raised: Exception) -> None:
        error = as_cuzk_error(raised)
        if id is None:
            _log.error("A line has no id, and gets no response: %s", error)
        else:
            _log.error("Request %d failed: %s", id, error)
            self._write(response_line(id, error=str(error)))

    def _write(self, line: bytes) -> None:
        self._output.write(line)
        self._output.flush()
