import pytest

from tests.support.home import BIN


@pytest.fixture(autouse=True)
def _none_of_the_machines_own_agents(home, tmp_path):
    (tmp_path / "bin").mkdir()
    home.env["PATH"] = f"{BIN}:{tmp_path / 'bin'}"
