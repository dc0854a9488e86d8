import pytest

from fleet.hosts import Hosts


@pytest.fixture
def hosts(tmp_path):
    with Hosts(tmp_path) as made:
        yield made
