import pytest

from taskcell.fleet.records import Records
from taskcell.fleet.scheduling.leases import Leases
from tests.support.records import HOST, database


@pytest.fixture
def engine(tmp_path):
    with database(tmp_path) as engine:
        yield engine


@pytest.fixture(params=["sqlite", "postgresql"])
def either_engine(request, tmp_path):
    url = request.getfixturevalue("postgres").database() if request.param == "postgresql" else None
    with database(tmp_path / "either", url) as engine:
        yield engine


@pytest.fixture
def records(engine):
    return Records(engine)


@pytest.fixture
def leases(engine):
    with Leases(engine, HOST, term=3) as leases:
        yield leases
