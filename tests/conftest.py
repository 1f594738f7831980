import gc
import os
import signal
import sys
from functools import partial

import pytest
from hypothesis import settings

from mcp_oauth_tools import McpOAuthError
from tests.support import injected, recorded_logins, result, tls
from tests.support.home import Home
from tests.support.provider import Provider
from tests.support.shared_clock import SharedClock

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=200
)
settings.load_profile("seeded")

# A shell starts a background job with SIGINT ignored, which our child processes would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Many container images forbid bytecode. Each cold start would then compile the package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False


def pytest_collection_modifyitems(items):
    # Started last, the longest test would leave the other cores idle.
    items.sort(key=lambda item: item.name != "test_a_month")
    gc.freeze()  # All that was collected stays, so the search for garbage can pass it over.


@pytest.fixture
def home(tmp_path):
    made, crashes = Home(tmp_path / "hermes", prepare=[]), tmp_path / "crashes"
    made.inject(injected.report_crashes, crashes)
    yield made
    assert not crashes.exists(), crashes.read_text()


@pytest.fixture
def no_shortcuts(monkeypatch):
    """Makes each login real, and each entry start cold, in `connect`'s proof and in `started`."""
    monkeypatch.setattr(Home, "takes_shortcuts", False)


@pytest.fixture(autouse=True)
def _every_exit_code_is_checked():
    result.UNREAD.clear()
    yield
    result.assert_unread_exit_codes_fit()


@pytest.fixture
def make_provider():
    made = []

    def make(**switches):
        made.append(Provider(**switches))
        return made[-1]

    yield make
    for provider in made:
        provider.mcp.release.set()
        provider.mcp.broadcast(None)
        provider.stop()


@pytest.fixture
def provider(make_provider):
    return make_provider()


@pytest.fixture
def clock(home, provider):
    shared = SharedClock(home)
    provider.now = shared.now
    return shared


@pytest.fixture
def set_up_login():
    """Gives a function of a home and a provider, for a login that is not what the test is about."""
    return partial(recorded_logins.log_in, played=set())


@pytest.fixture
def logged_in(home, provider, set_up_login):
    set_up_login(home, provider)


@pytest.fixture
def in_process(home, monkeypatch, tmp_path):
    """For a test that calls the package itself, with the environment that the command would get."""
    monkeypatch.setattr(os, "environ", home.env)
    monkeypatch.setattr(McpOAuthError, "__init__", McpOAuthError.__init__)  # To be put back.
    injected.report_crashes(tmp_path / "crashes")


@pytest.fixture
def root():
    if os.geteuid() != 0:
        assert not os.environ.get("CI"), "CI must run as root, or ownership goes untested"
        pytest.skip("needs root")


@pytest.fixture
def hosted(home, make_provider):
    """Makes a provider on loopback that the command knows by this name, and by HTTPS."""

    def make(host=tls.HOST, **switches):
        home.env["SSL_CERT_FILE"] = pem = tls.certificate(home.user, host)
        home.inject(injected.resolve_names, {host: ["127.0.0.1"]})
        return make_provider(tls=tls.server_context(pem), **switches).go_by(host)

    return make
