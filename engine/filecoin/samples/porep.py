"""A sample C1 output. Its seed is chosen first, so that only the challenged nodes need to be sealed."""

import struct
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from random import Random

import msgspec
import numpy as np

from engine.curves import BLS12_381
from engine.filecoin.graph import DRG_PARENTS, graph_of
from engine.filecoin.hashes import poseidon_hashes, sha256_hashes
from engine.filecoin.porep_circuit import as_hashed, parent_labels
from engine.filecoin.samples.trees import Tree, random_element, repeating_tree, sparse_tree, varied_tree
from engine.filecoin.seal import Seal, SealProof, Variant
from engine.filecoin.sectors import NODE_BYTES, SectorSize

MINER, SECTOR = 1000, 1

Json = dict[str, object]


def porep_sample(size: SectorSize, rng: Random, has_data: bool = False) -> bytes:
    return c1_output(SealProof(Variant.V1_1, size), SECTOR, rng, has_data)


def c1_output(proof: SealProof, sector: int, rng: Random, has_data: bool, is_whole: bool = False) -> bytes:
    """Challenges that depend on comm_r need a sector that `is_whole`, which only the smallest can afford."""
    size, ticket, seed = proof.size, random_element(rng), random_element(rng)
    if has_data:
        tree_d = varied_tree(size.data_arities, sha256_hashes, rng)
    else:
        tree_d = repeating_tree([bytes(NODE_BYTES)], size.data_arities, sha256_hashes)
    seal = Seal(proof, proof.replica_id(MINER, sector, ticket, tree_d.root), tree_d.root, b"", seed)
    if is_whole:
        # Node 0 is never challenged, so its labels can be random.
        nodes = np.arange(1, size.nodes)
        all_parents = graph_of(size.nodes, proof.number).parents(nodes)
        parents = dict(zip(nodes.tolist(), all_parents.tolist(), strict=True))
    else:
        # Interactive challenges do not depend on comm_r, so they can be drawn before it is computed.
        parents = dict(challenge for k in range(proof.partitions) for challenge in seal.challenges(k))

    columns = _label(seal, parents, rng)
    column_hashes = dict(zip(columns, poseidon_hashes(list(columns.values())), strict=True))
    tree_c = sparse_tree(column_hashes, size.arities, rng)
    replica = {node: _encode(tree_d.leaf(node), columns[node][-1]) for node in parents}
    tree_r = sparse_tree(replica, size.arities, rng)
    seal = replace(seal, comm_r=poseidon_hashes([[tree_c.root, tree_r.root]])[0])

    sealed = _Sector(size, columns, tree_d, tree_c, tree_r)
    vanilla = [[sealed.challenge(*each) for each in seal.challenges(k)] for k in range(proof.partitions)]
    values = {name: list(getattr(seal, name)) for name in ("comm_r", "comm_d", "replica_id", "seed")}
    c1 = {"registered_proof": proof.name, "vanilla_proofs": {proof.vanilla_key: vanilla}, **values}
    return msgspec.json.encode(c1 | {"ticket": list(ticket)})


def _encode(data: bytes, label: bytes) -> bytes:
    """A node of the replica, which is the data plus the last layer's label."""
    total = int.from_bytes(data, "little") + int.from_bytes(label, "little")
    return (total % BLS12_381.scalars.order).to_bytes(NODE_BYTES, "little")


def _label(seal: Seal, parents: Mapping[int, list[int]], rng: Random) -> dict[int, list[bytes]]:
    """Gives each node's labels by layer. A challenged node's are computed, and a parent's are random."""
    columns: dict[int, list[bytes]] = defaultdict(list)
    unchallenged = sorted({parent for some in parents.values() for parent in some} - set(parents))
    for layer in range(1, seal.proof.size.layers + 1):
        for node in unchallenged:
            columns[node].append(random_element(rng))
        # A challenged node may be the parent of a later one in the same layer.
        for node in sorted(parents):
            labels = as_hashed(parent_labels([columns[parent] for parent in parents[node]], layer))
            columns[node] += sha256_hashes([[seal.replica_id, struct.pack(">IQ20x", layer, node), *labels]])
    return columns


@dataclass(frozen=True)
class _Sector:
    """The labels and trees from which each challenge's vanilla proof is written."""

    size: SectorSize
    columns: dict[int, list[bytes]]
    tree_d: Tree
    tree_c: Tree
    tree_r: Tree

    def challenge(self, node: int, parents: list[int]) -> msgspec.Raw:
        """Gives one challenge's proof as JSON already, since lists of integers take ten times the memory."""
        labelings = [self._labeling(node, parents, layer) for layer in range(1, self.size.layers + 1)]
        challenge = {
            "comm_d_proofs": _merkle_proof(self.tree_d, [self.size.data_arities], node),
            "comm_r_last_proof": _merkle_proof(self.tree_r, self.size.parts, node),
            "replica_column_proofs": {
                "c_x": self._column(node),
                "drg_parents": list(map(self._column, parents[:DRG_PARENTS])),
                "exp_parents": list(map(self._column, parents[DRG_PARENTS:])),
            },
            "labeling_proofs": labelings,
            "encoding_proof": labelings[-1],
        }
        return msgspec.Raw(msgspec.json.encode(challenge))

    def _column(self, node: int) -> Json:
        return {
            "column": {"index": node, "rows": list(map(list, self.columns[node])), "_h": None},
            "inclusion_proof": _merkle_proof(self.tree_c, self.size.parts, node),
        }

    def _labeling(self, node: int, parents: list[int], layer: int) -> Json:
        labels = as_hashed(parent_labels([self.columns[parent] for parent in parents], layer))
        return {"parents": list(map(list, labels)), "layer_index": layer, "node": node}


def _merkle_proof(tree: Tree, parts: Sequence[Sequence[int]], node: int) -> Json:
    levels = ({"hashes": list(map(list, siblings)), "index": index} for siblings, index in tree.path(node))
    paths = [{"path": list(islice(levels, len(arities)))} for arities in parts]
    ends: Json = {"root": list(tree.root), "leaf": list(tree.leaf(node))}
    if len(paths) == 1:
        return {"data": {"Single": ends | {"path": paths[0]}}}
    named: Json = dict(zip(("base_proof", "sub_proof", "top_proof"), paths, strict=False))
    return {"data": {"Sub" if len(paths) == 2 else "Top": named | ends}}
