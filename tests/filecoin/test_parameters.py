"""Which keys are accepted, and where new ones may go. A small circuit stands under a Filecoin name."""

import hashlib
import json
import os
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from support.circuits import small_circuit
from support.paths import public_data

from engine.config import load_settings
from engine.errors import InputError
from engine.filecoin import parameters
from engine.filecoin.parameters import PUBLISHED, Parameters, file_digest

NAME = "porep-2k"


@pytest.fixture(autouse=True)
def small(monkeypatch):
    circuit = small_circuit()
    named = SimpleNamespace(inputs=circuit.inputs)
    monkeypatch.setattr(parameters, "load_circuit", lambda _: circuit)
    monkeypatch.setattr(parameters, "find_circuit", lambda _: named)


@pytest.fixture
def dev(cpu, tmp_path):
    made = Parameters.at(tmp_path / "keys", dev=True)
    assert made.make_missing(NAME, cpu)
    return made


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_names_and_digests_are_the_published_ones():
    manifest = json.loads(public_data("manifests/parameters.json").read_text())
    for entry in PUBLISHED.values():
        for suffix in ("params", "vk"):
            theirs, ours = manifest[f"{entry.stem}.{suffix}"], getattr(entry, suffix)
            assert (ours.cid, ours.digest) == (theirs["cid"], theirs["digest"])


def test_without_dev_only_published_digests_pass(dev, monkeypatch):
    production = Parameters.at(dev.folder, dev=False)
    for suffix in ("vk", "params"):
        with pytest.raises(InputError, match=rf"\.{suffix}: not Filecoin's published key"):
            production.proving_key(NAME)
        digest = hashlib.blake2b(dev.path(NAME, suffix).read_bytes()).hexdigest()[:32]
        monkeypatch.setattr(getattr(PUBLISHED[NAME], suffix), "digest", digest)
    assert production.proving_key(NAME).path == dev.path(NAME, "params")


def test_a_digest_is_remembered_until_the_file_changes(tmp_path):
    path, reads = tmp_path / "file", []
    path.write_bytes(b"one")
    first = [file_digest(path, lambda *_: reads.append(1)) for _ in range(2)]
    assert (first, reads) == ([hashlib.blake2b(b"one").hexdigest()[:32]] * 2, [1])
    path.write_bytes(b"other")
    assert file_digest(path) == hashlib.blake2b(b"other").hexdigest()[:32]


def test_a_missing_key_says_how_to_fetch_it_and_is_not_made(cpu):
    production = Parameters.at(None, dev=False)
    assert str(production.folder) == os.environ["FIL_PROOFS_PARAMETER_CACHE"]
    assert not production.make_missing(NAME, cpu)
    with pytest.raises(InputError, match=r"\.params: missing\. Fetch it with `cuzk params fetch porep-2k`"):
        production.proving_key(NAME)
    with pytest.raises(InputError, match=r"\.vk: missing\. .*`cuzk params fetch porep-2k --vk-only`"):
        production.verifying_key(NAME)


def test_development_keys_stay_out_of_the_production_folder(cpu, tmp_path):
    assert Parameters.at(None, dev=True).folder.is_relative_to(os.environ["XDG_CACHE_HOME"])
    (tmp_path / "link").symlink_to(os.environ["FIL_PROOFS_PARAMETER_CACHE"])
    with pytest.raises(InputError, match="never go into"):
        Parameters.at(tmp_path / "link", dev=True).make_missing(NAME, cpu)
    assert contents(tmp_path / "link") == {}


def test_keys_are_never_overwritten(dev, cpu):
    before = contents(dev.folder)
    assert not dev.make_missing(NAME, cpu)
    dev.path(NAME, "vk").unlink()
    assert dev.make_missing(NAME, cpu)
    assert contents(dev.folder) == before
    dev.path(NAME, "params").unlink()
    with pytest.raises(InputError, match="would not match"):
        dev.make_missing(NAME, cpu)


def test_keys_of_two_setups_do_not_mix(dev, cpu, tmp_path):
    other = Parameters.at(tmp_path / "other", dev=True)
    other.make_missing(NAME, cpu)
    other.path(NAME, "vk").replace(dev.path(NAME, "vk"))
    with pytest.raises(InputError, match="from another setup"):
        dev.proving_key(NAME)


def test_an_interrupted_setup_leaves_nothing(cpu, tmp_path):
    def interrupt(task, done, total):
        if done > total / 2:
            raise KeyboardInterrupt

    keys = Parameters.at(tmp_path, dev=True)
    keys.path(NAME, "partial").write_text("from a run that was killed")
    with pytest.raises(KeyboardInterrupt):
        keys.make_missing(NAME, cpu, interrupt)
    assert contents(tmp_path) == {}


def test_setups_at_once_give_one_key(cpu, tmp_path):
    keys = Parameters.at(tmp_path, dev=True)

    def make(_):
        keys.make_missing(NAME, cpu)
        return keys.proving_key(NAME).verifying_key.encoded

    with ThreadPoolExecutor(3) as pool:
        assert len(set(pool.map(make, range(3)))) == 1


@pytest.fixture
def production(tmp_path, monkeypatch):
    """An empty folder that the config names, as docs/curio.md has it do."""
    (tmp_path / "params").mkdir()
    (tmp_path / "config.toml").write_text('params = "params"\n')
    monkeypatch.setenv("CUZK_CONFIG", str(tmp_path / "config.toml"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "params"


def configured(**options):
    return Parameters.of(load_settings(None, options))


@pytest.mark.parametrize("source", ["option", "environment", "file"])
def test_dev_makes_no_key_in_the_configured_folder(production, cpu, tmp_path, monkeypatch, source):
    if source == "environment":
        monkeypatch.setenv("CUZK_DEV", "1")
    elif source == "file":
        (tmp_path / "config.toml").write_text('params = "params"\ndev = true\n')
    keys = configured(dev=source == "option" or None)
    assert keys.make_missing(NAME, cpu)
    assert keys.proving_key(NAME).path.is_relative_to(tmp_path / "cache")
    assert contents(production) == {}


def test_dev_is_refused_the_configured_folder_by_name(production, cpu, tmp_path):
    (tmp_path / "link").symlink_to(production)
    for option in ("params", "dev_params"):
        for folder in (production, tmp_path / "link", tmp_path / "missing/../params"):
            with pytest.raises(InputError, match="never go into"):
                configured(dev=True, **{option: folder}).make_missing(NAME, cpu)
    assert contents(production) == {}
    assert configured(dev=True, params=tmp_path / "own").make_missing(NAME, cpu)
    assert len(contents(tmp_path / "own")) == 2


def test_a_folder_with_a_published_key_is_known_by_that(dev, cpu, monkeypatch):
    monkeypatch.setattr(PUBLISHED[NAME].vk, "digest", file_digest(dev.path(NAME, "vk")))
    with pytest.raises(InputError, match="never go into"):
        dev.make_missing("wpost-2k", cpu)


def test_development_keys_that_were_left_in_production(production, dev, cpu):
    for suffix in ("params", "vk"):
        dev.path(NAME, suffix).rename(production / dev.path(NAME, suffix).name)
    before = contents(production)
    with pytest.raises(
        InputError, match=f"or a development key. .*`cuzk params fetch {NAME} --replace --params /"
    ):
        configured().proving_key(NAME)
    # Earlier proofs still verify under them, and no more are added.
    assert configured(dev=True).proving_key(NAME).path.parent == production
    assert configured(dev=True).make_missing("wpost-2k", cpu)
    assert contents(production) == before


def test_no_error_of_a_production_run_suggests_dev(production, dev):
    for keys in (configured(), configured(params=dev.folder)):
        with pytest.raises(InputError) as raised:
            keys.proving_key(NAME)
        assert "--dev" not in str(raised.value)
