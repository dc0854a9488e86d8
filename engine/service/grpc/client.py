"""The client by which the adapters for Lotus and damocles reach a running service.

It keeps no queue. The service stores each job, and derives its id from the request, so any call can be sent
again. The client does that for as long as the service is away or has no room.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

import grpc

from engine.addresses import Tcp, Unix
from engine.config import MAX_GRPC_MESSAGE
from engine.errors import CuzkError, InputError, ProofError, UnknownJobError
from engine.service.grpc.channel import RETRY_SECONDS, is_cut_off, open_channel
from engine.service.grpc.schema import SERVICE, Message, enum_name, message_classes
from engine.service.grpc.uploads import Upload, check_upload_size, upload_method
from engine.service.grpc.wire import with_vanilla_proof
from engine.service.reminders import REMINDER_SECONDS, Reminders

_log = logging.getLogger("cuzk")

UPLOAD_FROM_BYTES = 2**26
"""A smaller C1 output, as every interactive one is, goes as one message, and waits for no turn."""
_LONGEST_RETRY_SECONDS = 30.0
_ERRORS: dict[Any, type[CuzkError]] = {
    grpc.StatusCode.NOT_FOUND: UnknownJobError,
    grpc.StatusCode.INVALID_ARGUMENT: InputError,
    grpc.StatusCode.RESOURCE_EXHAUSTED: InputError,
}


@asynccontextmanager
async def open_client(address: Tcp | Unix) -> AsyncIterator["ServiceClient"]:
    """The address is a service's or a relay's. Nothing need be listening there yet."""
    async with open_channel(address) as channel:
        yield ServiceClient(channel, address)


class ServiceClient:
    """Submits sealing proofs and waits for them. Any number of calls may be in progress at once.

    A call has no time limit, and cancelling it leaves its job running. Every error is a CuzkError.
    """

    def __init__(self, channel: Any, address: Tcp | Unix) -> None:
        self._channel, self._address = channel, address
        self._reminders = Reminders()

    async def submit_seal(
        self, request_id: str, registered_proof: int, miner: int, sector: int, c1: bytes | memoryview
    ) -> str:
        """Gives the id of the job, once the service has it on disk. `c1` is the JSON of a C1 output."""
        if not miner:
            # The service would take it as left out, and not check the seal against its miner and sector.
            raise InputError("no miner has the number 0")
        fields = {
            "request_id": request_id,
            "proof_kind": "POREP_SEAL_COMMIT",
            "registered_proof": registered_proof,
            "miner_id": miner,
            "sector_number": sector,
        }
        if len(c1) < UPLOAD_FROM_BYTES:
            request = with_vanilla_proof(_encode("SubmitProof", **fields), c1)
            return str((await self._call("SubmitProof", request)).job_id)
        check_upload_size(len(c1))
        return str((await self._call("SubmitProof", Upload(_encode("SubmitProof", **fields), c1))).job_id)

    async def submit_update(
        self,
        request_id: str,
        registered_proof: int,
        vanilla_proofs: Sequence[bytes],
        *,
        comm_r_old: bytes,
        comm_r_new: bytes,
        comm_d_new: bytes,
    ) -> str:
        """As `submit_seal`, for a replica update. Each commitment is its 32 raw bytes."""
        return await self._submit(
            request_id=request_id,
            proof_kind="SNAP_DEALS_UPDATE",
            registered_proof=registered_proof,
            vanilla_proofs=vanilla_proofs,
            comm_r_old=comm_r_old,
            comm_r_new=comm_r_new,
            comm_d_new=comm_d_new,
        )

    async def await_proof(self, job_id: str) -> bytes:
        """Raises a ProofError if the job fails or is cancelled, and an UnknownJobError if there is none."""
        try:
            result = await self._call("AwaitProof", _encode("AwaitProof", job_id=job_id))
        except UnknownJobError:
            raise UnknownJobError(
                f"the service has lost the job {job_id}, as with a new state folder. Send the task again"
            ) from None
        if (status := enum_name(result, "status")) == "CANCELLED":
            raise ProofError(f"the job {job_id} was cancelled")
        if status != "COMPLETED":
            raise ProofError(f"the job {job_id} failed: {result.error_message}")
        if result.error_message:
            _log.warning("%s: %s", job_id, result.error_message)
        return bytes(result.proof)

    async def cancel(self, job_id: str) -> None:
        """Stops the job. One that has ended, or that the service does not have, is left alone."""
        with suppress(UnknownJobError):
            await self._call("CancelProof", _encode("CancelProof", job_id=job_id))

    async def _submit(self, **fields: Any) -> str:
        request = await asyncio.to_thread(_encode, "SubmitProof", **fields)
        return str((await self._call("SubmitProof", request)).job_id)

    async def _call(self, method: str, request: bytes | Upload) -> Message:
        call = (
            upload_method(self._channel)
            if isinstance(request, Upload)
            else self._channel.unary_unary(f"/{SERVICE.full_name}/{method}")
        )
        seconds = RETRY_SECONDS
        while True:
            await self._connected()
            try:
                return message_classes(method)[1].FromString(await call(request))
            except grpc.aio.AioRpcError as error:
                if error.code() == grpc.StatusCode.UNIMPLEMENTED:
                    raise CuzkError(
                        f"what answers at {self._address} is not a service or a relay of this release"
                    ) from None
                if not is_cut_off(error):
                    if error.code() != grpc.StatusCode.UNAVAILABLE:
                        raise _ERRORS.get(error.code(), CuzkError)(error.details()) from None
                    self._reminders.warn(
                        f"The service takes no job for now, so tasks wait: {error.details()}"
                    )
            await asyncio.sleep(seconds)
            seconds = min(2 * seconds, _LONGEST_RETRY_SECONDS)

    async def _connected(self) -> None:
        while (state := self._channel.get_state(try_to_connect=True)) != grpc.ChannelConnectivity.READY:
            if state == grpc.ChannelConnectivity.TRANSIENT_FAILURE:
                self._reminders.warn(f"No service answers at {self._address}. Tasks wait for one")
            with suppress(TimeoutError):
                async with asyncio.timeout(REMINDER_SECONDS):
                    await self._channel.wait_for_state_change(state)


def _encode(method: str, **fields: Any) -> bytes:
    try:
        request: bytes = message_classes(method)[0](**fields).SerializeToString()
    except ValueError:
        raise InputError("a miner, sector or registered proof is a number from 0 to 2^64 − 1") from None
    if len(request) > MAX_GRPC_MESSAGE:
        raise InputError(f"the request has {len(request):,} bytes, and the limit is {MAX_GRPC_MESSAGE:,}")
    return request
