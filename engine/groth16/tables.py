"""What a prover keeps on its device beside the key's points."""

from collections.abc import Sequence

from engine.backends.base import Backend, Rows, Vector
from engine.groth16.pieces import Piece
from engine.groth16.qap import load_matrix
from engine.r1cs.circuit import A, B, Circuit
from engine.r1cs.witness import Witness


class Tables:
    """These take a fraction of a second to make, so an idle device can do without them."""

    def __init__(
        self, backend: Backend, circuit: Circuit, base: Witness | None, wire_pieces: Sequence[Piece]
    ) -> None:
        self._domain = circuit.domain
        with backend.device.lasting():
            self.twiddles = backend.twiddles(circuit.domain)
            self._a, self._b = (load_matrix(backend, circuit.matrix(which)) for which in (A, B))
            self.wide = backend.put(circuit.wide)
            self.base = Vector(backend.put(base.numbers), backend.put(base.bits)) if base else None
            self.members = {piece: backend.put(piece.own_members()) for piece in wire_pieces}
        # Other streams may use them next.
        backend.device.wait()

    def rows(self, wires: Vector) -> Rows:
        return Rows(self._a, self._b, wires, self._domain)
