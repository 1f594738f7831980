import pytest

from tests.interop.certified import certified_with_server
from tests.interop.gateway import Gateway


@pytest.fixture(autouse=True)
def _as_a_user_runs_it(no_shortcuts):
    pass


@pytest.fixture(scope="session")
def certified():
    with certified_with_server() as running:
        yield running


@pytest.fixture
def gateway(home):
    made = Gateway(home)
    made.run("setup", "--deliver", "irc")
    yield made
    made.close()
    assert "The plugin failed" not in made.log
