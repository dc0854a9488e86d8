"""snarkjs's JSON: proofs, public signals and verification keys."""

import re
from collections.abc import Iterable
from typing import Any

from engine.circom.ceremony import UNBOUND_SIGNALS, forgery_warning
from engine.circom.signals import parse_exactly
from engine.circom.zkey import MAX_PUBLIC
from engine.curves import Curve, Group
from engine.errors import InputError, ProofError, about
from engine.groth16.pairings import PAIRINGS, Pairing, Point
from engine.groth16.verify import Verifier, proof_bytes, proof_groups, write_proof

_PROOF_FIELDS = {"A": "pi_a", "B": "pi_b", "C": "pi_c"}
# Early versions of snarkjs wrote "groth", and some other provers leave the field empty.
_PROTOCOL_NAMES = ("groth16", "groth", "")
_OTHER_NAMES = {"bn254": "bn128", "altbn128": "bn128"}
_NUMBER = re.compile(r"[0-9]{1,200}|0x[0-9a-f]{1,200}", re.IGNORECASE | re.ASCII)


def proof_document(proof: bytes) -> dict[str, Any]:
    """The proof's points must have been checked."""
    pairing = next(pairing for pairing in PAIRINGS.values() if proof_bytes(pairing) == len(proof))
    document = {}
    for name, group in proof_groups(pairing).items():
        size = pairing.bytes_in_proof(group)
        document[_PROOF_FIELDS[name]] = _to_json(group, pairing.encoding_from_proof(group, proof[:size]))
        proof = proof[size:]
    return document | {"protocol": "groth16", "curve": pairing.curve.name}


def read_proof_document(data: bytes, pairing: Pairing | None = None) -> bytes:
    """Reads a proof.json. If it names no curve, as with rapidsnark, that of `pairing` or BN254 is used."""
    document = _object(data, "pi_a", "a proof")
    own = _pairing_of(document, pairing.curve.name if pairing else "bn128")
    if pairing not in (None, own):
        raise ProofError(f"it is on {own.curve.name}, and the key is not")
    encoded = {
        name: _from_json(own.curve, group, document, _PROOF_FIELDS[name])
        for name, group in proof_groups(own).items()
    }
    points = []
    for name, group in proof_groups(own).items():
        try:
            points.append(_decode(own, group, encoded[name]))
        except InputError as error:
            raise ProofError(f"{name} is {error}") from None
    return write_proof(own, points)


def solidity_calldata(public: list[int], proof: bytes) -> str:
    """The arguments of a Solidity verifier's `verifyProof`, spaced as snarkjs prints them."""

    def words(numbers: Iterable[int | str], separator: str = ", ") -> str:
        return "[" + separator.join(f'"0x{int(number):064x}"' for number in numbers) + "]"

    document = proof_document(proof)
    a, b, c = (document[field][:2] for field in _PROOF_FIELDS.values())
    # Ethereum's pairing takes each coordinate in G2 with its imaginary part first.
    b_words = ",".join(words(reversed(coordinate)) for coordinate in b)
    return f"{words(a)},[{b_words}],{words(c)},{words(public, ',')}"


def read_public(data: bytes) -> list[int]:
    if not isinstance(document := parse_exactly(data), list):
        raise InputError("not a list of public signals")
    return [_number(value, f"signal {at}") for at, value in enumerate(document)]


def verification_key_document(key: Verifier) -> dict[str, Any]:
    """A verification_key.json. It leaves out `vk_alphabeta_12`, which snarkjs writes and does not read."""
    curve = key.pairing.curve

    def point(group: Group, value: Point) -> list[Any]:
        return _to_json(group, key.pairing.encode(group, value))

    return {
        "protocol": "groth16",
        "curve": curve.name,
        "nPublic": len(key.inputs) - 1,
        "vk_alpha_1": point(curve.g1, key.alpha_g1),
        "vk_beta_2": point(curve.g2, key.beta_g2),
        "vk_gamma_2": point(curve.g2, key.gamma_g2),
        "vk_delta_2": point(curve.g2, key.delta_g2),
        "IC": [point(curve.g1, value) for value in key.inputs],
    }


def read_verification_key(data: bytes) -> Verifier:
    document = _object(data, "IC", "a verification key")
    pairing = _pairing_of(document, "bn128")
    g1, g2 = pairing.curve.g1, pairing.curve.g2

    def point(group: Group, within: dict[str, Any], name: str) -> Point:
        encoded = _from_json(pairing.curve, group, within, name)
        with about(name):
            return _decode(pairing, group, encoded)

    if not isinstance(document["IC"], list) or not 0 < len(document["IC"]) <= MAX_PUBLIC + 1:
        raise InputError(f"IC must be a list of 1 to {MAX_PUBLIC + 1:,} points")
    inputs = {f"IC[{at}]": value for at, value in enumerate(document["IC"])}
    if (count := document.get("nPublic")) is not None and _number(count, "nPublic") != len(inputs) - 1:
        raise InputError("nPublic is not one less than the length of IC")
    if any(_from_json(pairing.curve, g1, inputs, name) == g1.identity for name in inputs):
        raise InputError(UNBOUND_SIGNALS)
    beta, gamma, delta = (point(g2, document, f"vk_{name}_2") for name in ("beta", "gamma", "delta"))
    return Verifier(
        pairing,
        point(g1, document, "vk_alpha_1"),
        beta,
        gamma,
        delta,
        [point(g1, inputs, name) for name in inputs],
    )


def verification_key_warning(key: Verifier) -> str | None:
    """Names the step of the ceremony that the key lacks, or gives None if it has both."""
    pairing, curve = key.pairing, key.pairing.curve
    in_g2 = (pairing.encode(curve.g2, point) for point in (key.beta_g2, key.gamma_g2, key.delta_g2))
    return forgery_warning(curve, pairing.encode(curve.g1, key.alpha_g1), *in_g2)


def _object(data: bytes, field: str, what: str) -> dict[str, Any]:
    document = parse_exactly(data)
    if (
        isinstance(document, dict)
        and isinstance(protocol := document.get("protocol"), str)
        and protocol.lower() not in _PROTOCOL_NAMES
    ):
        raise InputError(f"is for the protocol {protocol[:20]!r}, and not groth16")
    if not isinstance(document, dict) or field not in document:
        raise InputError(f"not {what} as snarkjs writes one: it has no {field}")
    return document


def _pairing_of(document: dict[str, Any], default: str) -> Pairing:
    name = re.sub("[-_ ]", "", str(document.get("curve") or default).lower())
    if not (pairing := PAIRINGS.get(_OTHER_NAMES.get(name, name))):
        raise InputError(f"is for a curve other than {' and '.join(PAIRINGS)}")
    return pairing


def _decode(pairing: Pairing, group: Group, encoded: bytes | None) -> Point:
    if encoded is None or encoded == group.identity:
        raise InputError("the identity" if encoded else "not a point on the curve")
    return pairing.decode(group, encoded)


def _to_json(group: Group, encoded: bytes) -> list[Any]:
    size = group.point_bytes // 2 // group.degree
    parts = [str(int.from_bytes(encoded[at : at + size])) for at in range(0, len(encoded), size)]
    return [*parts, "1"] if group.degree == 1 else [parts[1::-1], parts[:1:-1], ["1", "0"]]


def _from_json(curve: Curve, group: Group, within: dict[str, Any], name: str) -> bytes | None:
    """Encodes the point called `name`. It gives None if the numbers are not an affine point's."""
    point = within.get(name)
    coordinates = [c if group.degree == 2 else [c] for c in point] if isinstance(point, list) else []
    if len(coordinates) == 2:
        coordinates.append(["1", "0"][: group.degree])
    if len(coordinates) != 3 or not all(isinstance(c, list) and len(c) == group.degree for c in coordinates):
        raise InputError(f"{name} is not a point as snarkjs writes one")
    x, y, z = ([_number(part, name) for part in reversed(coordinate)] for coordinate in coordinates)
    if not any(z):
        return group.identity
    if z != [0, 1][-group.degree :] or max(x + y) >= curve.modulus:
        return None
    return b"".join(part.to_bytes(group.point_bytes // 2 // group.degree) for part in x + y)


def _number(value: Any, name: str) -> int:
    if not isinstance(value, str) or not _NUMBER.fullmatch(value):
        raise InputError(f"{name} is not a whole number from 0 up")
    return int(value, 16 if value[:2].lower() == "0x" else 10)
