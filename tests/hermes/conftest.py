import pytest

from .plugin_host import Host


@pytest.fixture
def hermes(tmp_path, monkeypatch, caplog):
    """A gateway that has yet to load the plugin. It fails a test in which the plugin crashed."""
    host = Host(tmp_path / "hermes", monkeypatch)
    yield host
    host.stop()
    crashes = [record for record in caplog.get_records("call") if record.exc_info]
    assert bool(crashes) == host.expects_crash, [record.exc_info for record in crashes]
