"""The `aggregate` job: its inputs, its result, and what its verifier refuses."""

import base64
import json

import pytest
from support.sectors import (
    NON_INTERACTIVE,
    aggregate_job,
    elements,
    request_of,
    with_element_changed,
    write_keys,
)
from support.tasks import flip

from engine.catalog import Catalog
from engine.config import Settings
from engine.errors import InputError, ProofError, UnusableKeyError
from engine.filecoin.parameters import PUBLISHED_SRS, SRS, Parameters, file_digest
from engine.groth16.snarkpack.aggregate import aggregate_bytes
from engine.jobs.outputs import PROOF
from engine.jobs.payload import task_of

JOB = aggregate_job(3)


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    return write_keys(tmp_path_factory.mktemp("keys"))


def aggregation(keys, job):
    catalog = Catalog.of(Settings(dev=True, dev_params=keys))
    return catalog.aggregation(task_of(request_of(job), catalog))


def with_sector(job, number, **changes):
    sectors = [each | changes if at == number else each for at, each in enumerate(job["sectors"])]
    return job | {"sectors": [{k: v for k, v in each.items() if v is not None} for each in sectors]}


@pytest.fixture(scope="module")
def made(keys):
    return aggregation(keys, JOB).make(b"")


def test_a_non_interactive_32_gib_seal_has_the_size_that_the_chain_expects():
    assert aggregate_bytes(126) == 23_092


@pytest.mark.parametrize("version", [1, 2])
def test_no_element_can_be_changed(keys, version):
    job = aggregation(keys, aggregate_job(2, version=version))
    data = job.make(b"")
    assert sum(size for _, size in elements(2)) + 4 == len(data)
    for start, size in elements(2):
        with pytest.raises(ProofError):
            job.verify(with_element_changed(data, start, size))


@pytest.mark.parametrize(
    "job",
    [
        *(with_sector(JOB, at, **{name: "11" * 32}) for at, name in enumerate(("ticket", "seed", "comm_d"))),
        with_sector(JOB, 2, comm_r="11" * 32),
        with_sector(JOB, 2, sector=9),
        *(JOB | change for change in ({"miner": 1001}, {"version": 1}, {"registered_proof": 10})),
        *(JOB | {"sectors": each} for each in (JOB["sectors"][::-1], JOB["sectors"][:2])),
        aggregate_job(4),
    ],
)
def test_it_holds_for_no_other_statement(keys, made, job):
    with pytest.raises(ProofError):
        aggregation(keys, job).verify(made)


def test_it_is_verified_without_the_proofs_but_not_under_another_srs(keys, made, tmp_path):
    public = JOB | {"sectors": [{k: v for k, v in each.items() if k != "proof"} for each in JOB["sectors"]]}
    aggregation(keys, public).verify(made)
    with pytest.raises(InputError, match=r"sector 1 \(sectors, item 0\): has no proof"):
        aggregation(keys, public).prepare()
    with pytest.raises(ProofError, match="not made with this SRS"):
        aggregation(write_keys(tmp_path, 4), JOB).verify(made)


def test_a_wrong_version_or_miner_is_named(keys, made):
    with pytest.raises(ProofError, match="it is of SnarkPack version 2, and the job's is 1"):
        aggregation(keys, JOB | {"version": 1}).verify(made)
    with pytest.raises(InputError, match=r"3 of 3 .* Check miner and registered_proof"):
        aggregation(keys, JOB | {"miner": 1001}).make(b"")


def test_damaged_bytes_are_named(keys, made):
    for data, cause in (
        (b"", "it has 0 bytes, and this statement's aggregate has 8,212"),
        (made + b"\0", "it has 8,213 bytes"),
        (flip(made, 0), "byte 288 is not a value of the pairing"),
        (flip(made, 1488), "byte 1,492 is another number of proofs"),
        (made[:-48] + b"\xc0" + bytes(47), "byte 8,212 is the identity"),
    ):
        with pytest.raises(ProofError, match=cause):
            aggregation(keys, JOB).verify(data)


def test_an_earlier_aggregate_may_be_overwritten_as_any_proof_may(made, tmp_path):
    for first in (0, 10, 255):
        (tmp_path / "proof").write_bytes(bytes([first]) + made[1:])
        assert PROOF.matches(tmp_path / "proof")


@pytest.mark.parametrize(
    ("proof", "cause"),
    [
        (base64.b64decode(JOB["sectors"][1]["proof"]), "the pairing check fails"),
        (bytes(192), "A is not a point on the curve"),
        (b"".join(b"\xc0".ljust(size, b"\0") for size in (48, 96, 48)), "A is the identity"),
        (b"\x80".ljust(48, b"\0") + base64.b64decode(JOB["sectors"][0]["proof"])[48:], "A is"),
    ],
    ids=["another's", "zeros", "identities", "of order 3"],
)
def test_every_sector_with_a_bad_proof_is_named(keys, proof, cause):
    text = base64.b64encode(proof).decode()
    with pytest.raises(InputError, match=f"2 of 3 .* sector 1 .*{cause}.*; sector 3 .*{cause}") as raised:
        aggregation(keys, with_sector(with_sector(JOB, 0, proof=text), 2, proof=text)).make(b"")
    assert "sector 2" not in str(raised.value)


def test_sectors_may_come_in_any_number_of_files_and_spellings(keys, made):
    first, second, third = JOB["sectors"]
    lines = base64.encodebytes(base64.b64decode(third["proof"])).decode()
    as_others_write_it = {"ticket": [*bytes.fromhex(third["ticket"])], "proof": lines}
    files = [
        b"\xef\xbb\xbf" + json.dumps(first, indent=2).replace("\n", "\r\n").encode(),
        b" []",
        json.dumps([second | {"seed": "0x" + second["seed"].upper()}, third | as_others_write_it]).encode()
        + b"\n",
    ]
    inputs = [{"base64": base64.b64encode(data).decode()} for data in files]
    job = {name: value for name, value in JOB.items() if name not in ("sectors", "version")}
    assert aggregation(keys, job | {"inputs": inputs}).make(b"") == made


@pytest.mark.parametrize(
    ("job", "cause"),
    [
        (JOB | {"version": 0}, "version is 1 or 2"),
        (JOB | {"registered_proof": 20}, "from 0 to 19"),
        (JOB | {"miner": -1}, "miner is from 0"),
        (JOB | {"sectors": {}}, "sectors: must be a JSON array"),
        (JOB | {"sectors": []}, "at least one sector"),
        (with_sector(JOB, 2, sector=1), "item 2: sector 1 is listed twice"),
        (with_sector(JOB, 2, sector=2**64), r"below 2\^64|out of range"),
        (with_sector(JOB, 1, seed=None), "sector 2 .*: needs its seed"),
        (with_sector(JOB, 1, ticket=None), r"`ticket` - at `\$\[1\]`"),
        (with_sector(JOB, 1, commr="11"), r"`commr` - at `\$\[1\]`"),
        (with_sector(JOB, 1, comm_r="bagboea4b5abc"), "comm_r must be 64 hexadecimal digits"),
        (with_sector(JOB, 1, comm_r="ff" * 32), "comm_r is outside the field"),
        (with_sector(JOB, 1, comm_d="00" * 32), "comm_d is zero"),
        (with_sector(JOB, 1, proof="AAAA"), "read as base64, has 3 bytes, and StackedDrg2KiBV1_1 has 192$"),
        (with_sector(JOB, 1, proof="0x!é"), "its proof is not in base64"),
        (with_sector(JOB, 1, vanilla_proofs={}), "is a C1 output"),
        (
            JOB | {"registered_proof": NON_INTERACTIVE},
            'has 2,496. Give its circuit proofs, which "aggregate"',
        ),
        (JOB | {"registered_proof": NON_INTERACTIVE, "sectors": JOB["sectors"] * 22}, "at most 65 sectors"),
        (JOB | {"registered_proof": 8, "sectors": JOB["sectors"][:1] * 1639}, "at most 1,638 sectors"),
    ],
)
def test_a_bad_list_gets_one_clear_error(keys, job, cause):
    with pytest.raises(InputError, match=cause):
        aggregation(keys, job)


def test_a_non_interactive_seal_needs_no_seed(keys):
    job = aggregate_job(1, NON_INTERACTIVE)
    aggregation(keys, with_sector(job, 0, seed=None)).verify(aggregation(keys, job).make(b""))


def test_an_unusable_srs_is_the_hosts_fault(tmp_path, monkeypatch):
    path = Parameters.at(write_keys(tmp_path, 2), dev=True).path(SRS, SRS)
    with pytest.raises(UnusableKeyError, match="is for at most 2 proofs, and there are 3"):
        aggregation(tmp_path, JOB).prepare()
    production = Parameters.at(tmp_path, dev=False)
    with pytest.raises(
        UnusableKeyError, match=r"not Filecoin's published key.*`cuzk params fetch srs --replace --params /"
    ):
        production.srs(2)
    monkeypatch.setattr(PUBLISHED_SRS, "digest", file_digest(path))
    assert production.srs(2).path == path
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(UnusableKeyError, match="is cut short"):
        production.srs(2)
    path.unlink()
    assert not production.make_missing_srs()
    with pytest.raises(UnusableKeyError, match=r"missing\. Fetch it with `cuzk params fetch srs --params /"):
        production.srs(2)
