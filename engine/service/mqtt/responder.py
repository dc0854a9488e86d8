"""Answering what clients publish on `submit` and `control`."""

import asyncio
from collections.abc import Callable
from pathlib import Path

import msgspec

from engine.documents import parse_json
from engine.errors import CuzkError, InputError, UnavailableError, as_cuzk_error
from engine.jobs.messages import JobReport, State, fault_of
from engine.jobs.orders import SLOW_ACTIONS, Control, Evicted, Reloaded
from engine.jobs.requests import id_of, kind_of, split_document, take_token, to_request
from engine.pipeline.engine import Engine
from engine.pipeline.intake import ConflictError
from engine.service.mqtt.protocol import MAX_MESSAGE_BYTES, Reply
from engine.service.orders import obey

_LONGEST_CONTROL = 4096


class Responder:
    """Turns each message into a call of the engine, and its outcome into an answer. It raises nothing."""

    def __init__(self, engine: Engine, send: Callable[[JobReport | Reply], None]) -> None:
        self._engine, self._send = engine, send
        self._under_way: set[bytes] = set()

    async def submit(self, message: bytes, arrived: float) -> bool:
        """Gives False if the job is neither stored nor refused, and the broker must keep it."""
        engine, id, kind, token = self._engine, None, None, None
        # An outside broker keeps jobs through a restart, so the drain before it must not refuse them.
        outlasts_node = bool(engine.settings.mqtt.broker)
        folders = engine.settings.jobs.input_folders
        try:
            if len(message) > MAX_MESSAGE_BYTES:
                raise InputError(f"the message is larger than the limit of {MAX_MESSAGE_BYTES:,} bytes")
            document = await asyncio.to_thread(split_document, message)
            id, kind = id_of(document), kind_of(document)
            token = take_token(document)
            request = await asyncio.to_thread(to_request, document, folders[0] if folders else Path())
        except Exception as error:
            self.refuse(id, as_cuzk_error(error), kind, token)
            return True
        try:
            may_defer = outlasts_node and engine.is_draining
            report, is_new = await engine.take(request, folders, arrived, may_defer=may_defer)
        except Exception as error:
            is_ending = engine.state in ("draining", "stopped")
            if outlasts_node and is_ending and isinstance(error, UnavailableError):
                return False
            self._send_refusal(id, as_cuzk_error(error), token)
            return True
        # The engine announces a new job itself.
        if not is_new:
            self._send(report)
        if token is not None:
            self._send(Reply(token, jobs=[report]))
        return True

    def refuse(
        self, id: str | None, error: CuzkError, kind: str | None = None, token: str | None = None
    ) -> None:
        """Refuses a job that the engine has not seen."""
        self._engine.note_refusal(kind, id, error)
        self._send_refusal(id, error, token)

    def _send_refusal(self, id: str | None, error: CuzkError, token: str | None) -> None:
        dev = self._engine.settings.dev
        refusal = JobReport(
            id=id or "", state=State.REFUSED, error=str(error), fault=fault_of(error), dev=dev
        )
        refusal.digest = error.digest if isinstance(error, ConflictError) else None
        if id is not None:
            self._send(refusal)
        if id is None or token is not None:
            self._send(Reply(token, str(error), [] if token is None else [refusal]))

    async def control(self, message: bytes) -> None:
        try:
            if len(message) > _LONGEST_CONTROL:
                raise InputError(f"a control message has at most {_LONGEST_CONTROL:,} bytes")
            control = parse_json(message, Control)
        except InputError as error:
            self._send(Reply(_token(message), str(error)))
            return
        if control.action not in SLOW_ACTIONS:
            await self._answer(control)
        # Other messages must not wait for a slow order, and its sender repeats it until it is answered.
        elif message not in self._under_way:
            self._under_way.add(message)
            answering = self._engine.tasks.spawn(control.action, self._answer(control))
            answering.add_done_callback(lambda _: self._under_way.remove(message))

    async def _answer(self, control: Control) -> None:
        try:
            outcome = await obey(self._engine, control)
        except Exception as raised:
            self._engine.note_failure(f"The order {control.action}", error := as_cuzk_error(raised))
            self._send(Reply(control.request, str(error)))
            return
        if isinstance(outcome, Reloaded):
            self._send(Reply(control.request, reloaded=outcome))
            return
        if isinstance(outcome, Evicted):
            self._send(Reply(control.request, evicted=outcome))
            return
        # A client that missed a result may be listening only on the job's own topic.
        if control.action == "result":
            self._send(outcome[0])
        self._send(Reply(control.request, jobs=outcome))


class _Tagged(msgspec.Struct):
    """The one field that is read from a control message which is otherwise unusable."""

    request: str | None = None


def _token(message: bytes) -> str | None:
    """The message's `request`, so that the sender of even a malformed one recognises the reply."""
    try:
        return parse_json(message[:_LONGEST_CONTROL], _Tagged).request
    except InputError:
        return None
