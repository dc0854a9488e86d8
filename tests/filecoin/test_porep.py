"""C1 outputs: good ones satisfy the circuit, and each fault in one is named."""

import base64
import functools
import json
import operator

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.circuits import R
from support.paths import SECTOR_2K, SECTOR_2K_V1, public_data
from support.tasks import file_task, job_task, satisfies

from engine.errors import InputError
from engine.filecoin.circuits import load_circuit
from engine.filecoin.porep import PorepJob
from engine.specs import Source

TEXT = SECTOR_2K.read_bytes()
SECOND = ("vanilla_proofs", "StackedDrg2KiBV1", 0, 1)
COLUMNS = (*SECOND, "replica_column_proofs")
SINGLE = ("data", "Single")


def synthesise(data):
    task = PorepJob().task([Source("c1.json", data)])
    circuit = load_circuit(task.circuit_name)
    return circuit, task.witness(circuit, 0)


def changed(path, change):
    c1 = json.loads(TEXT)
    holder = functools.reduce(operator.getitem, path[:-1], c1)
    holder[path[-1]] = change(holder[path[-1]])
    return json.dumps(c1).encode()


def wrapped(data, size=2048):
    return json.dumps(
        {"SectorNum": 1, "Phase1Out": base64.b64encode(data).decode(), "SectorSize": size}
    ).encode()


def flip(value):
    return [value[0] ^ 1, *value[1:]]


def modulus(_):
    return list(R.to_bytes(32, "little"))


@pytest.mark.heavy
@pytest.mark.parametrize("path", [SECTOR_2K, SECTOR_2K_V1, "c1/sector-8MiB.json"])
def test_the_witness_satisfies_every_row(cpu, path):
    assert satisfies(cpu, file_task((public_data(path) if isinstance(path, str) else path).read_bytes()), 0)


@pytest.mark.parametrize(
    ("path", "miner", "sector"), [(SECTOR_2K_V1, 1000, 1), ("c1/sector-8MiB.json", 1006, 1498)]
)
def test_replica_id_is_recomputed_from_the_miner_and_the_sector(path, miner, sector):
    inputs = [(public_data(path) if isinstance(path, str) else path).read_bytes()]
    fields = {"kind": "porep", "miner": miner, "sector": sector}
    assert job_task(fields, inputs).note is None
    for name in ("miner", "sector"):
        with pytest.raises(InputError, match=r"^input 0: replica_id is not that of miner"):
            job_task(fields | {name: 0}, inputs)


@pytest.mark.parametrize(
    "fields", [{"miner": 1}, {"sector": 0}, {"miner": -1, "sector": 1}, {"miner": 1, "sector": 2**64}]
)
def test_a_bad_miner_or_sector_is_refused(fields):
    with pytest.raises(msgspec.ValidationError, match="miner and sector are"):
        job_task({"kind": "porep"} | fields, [])


def test_a_non_interactive_seal_says_so_if_it_is_not_aggregated():
    c1 = json.loads(changed(SECOND[:2], lambda partitions: partitions * 13))
    c1["registered_proof"] = "StackedDrg2KiBV1_2_Feat_NonInteractivePoRep"
    assert file_task(data := json.dumps(c1).encode()).note is None
    assert "circuit proofs" in job_task({"kind": "porep", "aggregate": False}, [data]).note


@pytest.mark.parametrize(
    "data",
    [
        wrapped(TEXT),
        b"\xef\xbb\xbf" + TEXT + b"\r\n\r\n",
        json.dumps(json.loads(TEXT), indent="\t", sort_keys=True).replace("\n", "\r\n").encode(),
    ],
    ids=["wrapped", "byte-order mark", "reordered and indented"],
)
def test_other_spellings_give_the_same_witness(data):
    (_, expected), (_, witness) = synthesise(TEXT), synthesise(data)
    assert (witness.bits == expected.bits).all()
    assert (witness.numbers == expected.numbers).all()


AT = "partition 0, challenge 1: "
FAULTS = [
    (b"", "the JSON is cut short"),
    (TEXT[: len(TEXT) // 2], "the JSON is cut short"),
    (wrapped(TEXT[:-9]), "Phase1Out: the JSON is cut short"),
    (b'{"Phase1Out": "*"}', "Invalid base64"),
    (TEXT.decode().encode("utf-16"), "not JSON text in UTF-8"),
    (b"[]", "Expected `object`"),
    (b"{}", "missing required field `registered_proof`. A circom input goes with --zkey"),
    (b'{"x":' + b"[" * 10**6, "nested too deeply"),
    (wrapped(TEXT, 2**23), "SectorSize is 8388608"),
    (
        changed(["registered_proof"], lambda _: "StackedDrg2KiBV9"),
        "registered_proof 'StackedDrg2KiBV9' is not",
    ),
    (changed(["registered_proof"], lambda _: "StackedDrg8MiBV1_1"), "the one key StackedDrg8MiBV1"),
    (
        changed(["registered_proof"], lambda _: "StackedDrg2KiBV1"),
        "challenge 0: drg_parents[0]: is not the path",
    ),
    (changed(["comm_r"], modulus), "comm_r is outside the field"),
    (changed(["replica_id"], lambda _: [2**63] * 4), "a C1 output of filecoin-proofs-api 8"),
    (wrapped(changed(["replica_id"], lambda _: [2**63] * 4)), "Phase1Out: a C1 output of filecoin-proofs"),
    (changed(["replica_id", 0], lambda _: 256), "<= 255 - at `$.replica_id[0]`"),
    (changed(["comm_r"], flip), "do not hash to comm_r"),
    (changed(["comm_d"], flip), "challenge 0: comm_d_proofs: the Merkle path does not lead to comm_d"),
    (changed(["seed"], flip), "comm_d_proofs: is not the path of node"),
    (changed(["seed"], lambda _: [0] * 32), "seed is zero"),
    (changed(["seed"], lambda seed: seed[1:]), "length >= 32 - at `$.seed`"),
    (changed(["seed", 0], lambda _: 256), "<= 255 - at `$.seed[0]`"),
    (changed(SECOND[:2], lambda partitions: partitions * 2), "has 2 partitions, where 1 belong"),
    (changed(SECOND[:3], lambda challenges: challenges[:1]), "partition 0: has 1 challenges"),
    (changed((*SECOND, "comm_d_proofs", "data"), lambda _: {}), AT + "comm_d_proofs: needs exactly one of"),
    (
        changed((*SECOND, "comm_d_proofs", *SINGLE, "leaf"), flip),
        AT + "comm_d_proofs: the Merkle path does not",
    ),
    (
        changed((*SECOND, "comm_d_proofs", *SINGLE, "path", "path", 3, "hashes", 0), modulus),
        AT + "comm_d_proofs: a sibling at level 3 is outside the field",
    ),
    (
        changed((*SECOND, "comm_r_last_proof", *SINGLE, "path", "path", 1, "hashes", 6), flip),
        AT + "comm_r_last_proof: the Merkle path does not lead to comm_r_last",
    ),
    (
        changed((*SECOND, "comm_r_last_proof", *SINGLE, "path", "path", 0, "index"), lambda index: index + 8),
        AT + "comm_r_last_proof: is not the path of node",
    ),
    (changed((*COLUMNS, "exp_parents"), lambda parents: parents[1:]), AT + "has 7 exp_parents"),
    (
        changed((*COLUMNS, "exp_parents", 5, "column", "rows", 1), flip),
        AT + "exp_parents[5]: its leaf is not the hash of its labels",
    ),
    (
        changed((*COLUMNS, "drg_parents", 2, "column", "rows", 0), modulus),
        AT + "drg_parents[2]: the label of layer 1 is outside the field",
    ),
    (changed((*COLUMNS, "c_x", "column", "rows", 1), flip), AT + "c_x: the label of layer 2 is not the hash"),
    (
        changed((*SECOND, "labeling_proofs", 0, "parents", 36), flip),
        AT + "labeling_proofs[0]: its labels are not",
    ),
    (
        changed((*SECOND, "encoding_proof", "node"), lambda node: node + 1),
        AT + "encoding_proof: is not for node",
    ),
]


@pytest.mark.parametrize(("data", "cause"), FAULTS, ids=[cause for _, cause in FAULTS])
def test_a_fault_is_named(data, cause):
    with pytest.raises(InputError) as caught:
        synthesise(data)
    assert str(caught.value).startswith("c1.json: ")
    assert cause in str(caught.value)


def paths_to_numbers(value, path):
    if isinstance(value, int):
        yield path
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield from paths_to_numbers(value[key], (*path, key))


NUMBERS = list(paths_to_numbers(json.loads(TEXT)["vanilla_proofs"], ("vanilla_proofs",)))


@settings(max_examples=60)
@given(st.randoms(use_true_random=True))
def test_no_changed_number_goes_unnoticed(rng):
    with pytest.raises(InputError, match=r"^c1\.json: partition 0, challenge [01]: "):
        synthesise(changed(rng.choice(NUMBERS), lambda value: value ^ 1 << rng.randrange(8)))
