"""Sample PoSts: a full partition of sectors, of which only the challenged nodes are computed."""

from random import Random

from engine.filecoin.hashes import poseidon_hashes
from engine.filecoin.post import (
    FIRST_WINDOW_V1_2,
    FIRST_WINNING,
    Challenger,
    WindowPostJob,
    WinningPostJob,
    post_layout,
)
from engine.filecoin.samples.documents import job_document
from engine.filecoin.samples.trees import random_element, sparse_tree
from engine.filecoin.sectors import SECTOR_SIZES, SectorSize


def window_sample(size: SectorSize, rng: Random) -> bytes:
    challenger = Challenger(FIRST_WINDOW_V1_2 + SECTOR_SIZES.index(size), random_element(rng))
    fields = WindowPostJob(challenger.registered_proof, challenger.randomness.hex())
    return job_document("window-post", fields, vanilla_proofs(challenger, size.window_sectors, rng))


def winning_sample(size: SectorSize, rng: Random) -> bytes:
    challenger = Challenger(FIRST_WINNING + SECTOR_SIZES.index(size), random_element(rng))
    fields = WinningPostJob(challenger.registered_proof, challenger.randomness.hex())
    return job_document("winning-post", fields, vanilla_proofs(challenger, 1, rng))


def vanilla_proofs(challenger: Challenger, count: int, rng: Random) -> list[bytes]:
    """Makes a vanilla proof for each of the sectors numbered 1 to `count`."""
    return [_vanilla_proof(challenger, position + 1, position, rng) for position in range(count)]


def _vanilla_proof(challenger: Challenger, sector: int, position: int, rng: Random) -> bytes:
    nodes, comm_c = challenger.nodes([sector], [position])[0].tolist(), random_element(rng)
    tree = sparse_tree({node: random_element(rng) for node in nodes}, challenger.shape.size.arities, rng)
    (comm_r,) = poseidon_hashes([[comm_c, tree.root]])
    fields = {"sector": sector.to_bytes(8, "little"), "comm_r": comm_r, "comm_c": comm_c}
    return post_layout(challenger.shape).write(
        fields | {"comm_r_last": tree.root} | tree.fields("replica", nodes)
    )
