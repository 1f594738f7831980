"""Findings follow the Hermes that is installed."""

import json
import shutil

import pytest

from mcp_oauth_tools import urls
from tests.support import tls
from tests.support.home import approve


def severity_of(code, result):
    return next((f["severity"] for f in result.report["findings"] if f["code"] == code), None)


@pytest.mark.parametrize(
    ("dialect", "code", "version", "severity"),
    [
        ("stateless", "protocol_unsupported", "0.19.0", "error"),
        ("stateless", "protocol_unsupported", "0.20.3", "warning"),
        ("stateless", "protocol_unsupported", "0.21.0", None),
        ("stateless", "protocol_unsupported", None, "warning"),
        ("sse", "transport_mismatch", "0.21.1", "error"),
        ("sse", "transport_mismatch", "0.21.10", None),
        ("sse", "transport_mismatch", None, "warning"),
    ],
)
def test_a_dialect_that_a_later_one_speaks(home, provider, dialect, code, version, severity):
    home.plant(provider)
    provider.mcp.dialect = dialect
    if version:
        home.pretend_hermes(version)
    assert severity_of(code, home.diagnose()) == severity


def test_no_release_falls_back_from_the_old_transport_to_the_new(home, provider):
    home.plant(provider)
    home.configure(transport="sse")
    home.pretend_hermes("0.22.0")
    assert severity_of("transport_mismatch", home.diagnose()) == "error"


@pytest.mark.parametrize(("version", "is_direct"), [("0.19.0", False), ("0.21.0", True)])
def test_a_new_entry_is_direct_if_that_release_can_use_it(home, provider, version, is_direct):
    provider.mcp.dialect = "stateless"
    home.pretend_hermes(version)
    home.login(provider)
    assert ("url" in home.servers["notes"]) == is_direct


@pytest.mark.parametrize(("version", "severity"), [("0.21.1", "warning"), ("0.21.2", None)])
def test_a_refresh_token_that_is_not_repeated(home, provider, version, severity):
    provider.rotates = provider.repeats_refresh_token = False
    home.pretend_hermes(version)
    home.plant(provider, expires_at=1)
    assert severity_of("hermes_refresh_risk", home.diagnose("--write")) == severity


def test_the_running_gateways_release_counts_and_not_another_on_the_machine(
    home, provider, tmp_path
):
    home.plant(provider)
    provider.mcp.dialect = "stateless"
    home.pretend_hermes("0.21.0")
    running = shutil.move(home.path / "hermes-agent/venv", tmp_path / "running")
    home.pretend_hermes("0.19.0")
    (home.path / "gateway.pid").write_text(f'{{"pid": 1, "argv": ["{running}/bin/hermes"]}}')
    assert severity_of("protocol_unsupported", home.diagnose()) is None


@pytest.mark.parametrize(
    ("version", "reason"),
    [("0.19.0", "variable_unset"), ("0.21.0", "accepted"), (None, "accepted")],
)
def test_the_variables_of_an_editor(home, make_provider, version, reason):
    context = tls.server_context(tls.certificate(home.user))
    home.plant(make_provider(tls=context))
    home.configure(ssl_verify="${userHome}${/}test.pem")
    if version:
        home.pretend_hermes(version)
    result = home.diagnose()
    assert result.ruling[1] == reason
    assert (severity_of("variable_unset", result) is None) == (reason == "accepted")


def test_the_workspace_is_known_to_the_gateway_alone(home, provider):
    home.plant(provider)
    home.configure(ssl_verify="${workspaceFolder}/ca.pem")
    result = home.diagnose()
    assert (result.ruling, result.report["findings"]) == (("INCONCLUSIVE", "variable_hidden"), [])


def test_the_configured_user_agent_goes_to_the_token_endpoint_alone(home, provider):
    home.configure(url=provider.url, auth="oauth", oauth={"user_agent": "Allowed/1"})
    home.login(provider)
    home.expire()
    home.diagnose("--write")
    named = [each.path for each in provider.requests if each.headers["User-Agent"] == "Allowed/1"]
    assert named == ["/token", "/token"]


def test_the_configured_device_flow_is_used(home, provider):
    provider.metadata["device_authorization_endpoint"] = f"{provider.origin}/device"
    home.configure(url=provider.url, auth="oauth", oauth={"flow": "device"})
    assert home.json("authorize", "notes").json["user_code"] == "WDJB-MJHT"


class TestTheIssuersSpelling:
    @pytest.fixture
    def shouted(self, provider):
        issuer = provider.origin.replace("127.0.0.1", "LOCALHOST")
        provider.metadata["issuer"] = issuer
        provider.resource_metadata["authorization_servers"] = [issuer]
        provider.sends_iss = True
        return issuer

    def test_it_is_written_as_hermes_compares_it(self, home, provider, shouted):
        home.login(provider)
        assert home.read()["hermes_issuer"] == shouted.lower()

    def test_hermes_spelling_is_no_other_issuer(self, home, provider, shouted):
        home.login(provider)
        home.edit(hermes_issuer=shouted.lower(), expires_at=1)
        home.edit("meta.json", issuer=f"{shouted.lower()}/")
        result = home.diagnose("--write")
        assert (result.ruling[0], result.report["findings"]) == ("REFRESH_FIXED", [])

    def test_an_earlier_logins_is_mended(self, home, provider, shouted):
        home.login(provider)
        home.edit(hermes_issuer=shouted)
        assert severity_of("issuer_spelling", home.diagnose()) == "warning"
        home.run("keepalive")
        assert home.read()["hermes_issuer"] == shouted.lower()

    def test_a_callbacks_is_still_exact(self, home, provider, shouted):
        callback = approve(home.authorize("notes", provider.url)).replace("LOCALHOST", "localhost")
        assert home.json("exchange", callback).error["code"] == "iss_mismatch"

    def test_only_the_host_and_the_default_port_may_differ(self):
        assert urls.same_issuer("https://ID.example:443/Tenant", "https://id.example/Tenant/")
        assert not urls.same_issuer("https://id.example/Tenant", "https://id.example/tenant")
        assert not urls.same_issuer("https://id.example:8443", "https://id.example")


@pytest.mark.parametrize(
    ("version", "told"), [("0.0.0", None), (None, "0.22.1"), ("0.0.0", "unknown")]
)
def test_a_later_one_that_has_no_number_is_not_taken_for_an_old_one(home, provider, version, told):
    home.plant(provider)
    provider.mcp.dialect = "stateless"
    if version:
        home.pretend_hermes(version)
    (home.path / "gateway_state.json").write_text(json.dumps({"code_version": told}))
    assert home.diagnose().findings == {}


@pytest.mark.parametrize(("version", "is_risk"), [("0.19.0", True), ("0.22.0", False)])
def test_one_that_takes_the_lock_is_not_said_to_collide(home, provider, version, is_risk):
    provider.token_life = 30
    home.pretend_hermes(version)
    home.login(provider)
    assert ("token_short_lived" in home.json("keepalive").findings) == is_risk
    home.run("connect", "notes", "--to", "codex")
    assert ("collide" in home.run("disconnect", "notes", "--from", "hermes").out) == is_risk
    assert ("hermes_refresh_risk" in home.diagnose().findings) == is_risk
