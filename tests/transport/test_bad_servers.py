"""Replies that are endless, huge or hostile, and the way to a server: TLS, proxies, redirects."""

import gzip
import resource
import ssl

import pytest

from tests.support import tls
from tests.support.replies import EVENT_STREAM, Reply, forever, oauth_error, rpc_error

JSON = {"Content-Type": "application/json"}
MEMORY_LIMIT = 300 * 2**20


def bounded():
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT, MEMORY_LIMIT))


def bomb():
    return Reply(
        200, gzip.compress(bytes(2 * MEMORY_LIMIT), 1), {**JSON, "Content-Encoding": "gzip"}
    )


@pytest.mark.parametrize(
    ("reply", "reason", "words"),
    [
        (lambda: Reply(200, forever(b"[", b"0," * 30000, 0), JSON), "too_large", "16 MiB"),
        (
            lambda: Reply(200, forever(b"data: ", b"x" * 60000, 0), EVENT_STREAM),
            "too_large",
            "16 MiB",
        ),
        (bomb, "too_large", "16 MiB"),
        (lambda: Reply(200, forever(b"[", b" ", 0.1), JSON), "timeout", "within 2 s"),
        (
            lambda: Reply(200, forever(b"", b": ping\n\n", 0.1), EVENT_STREAM),
            "timeout",
            "within 2 s",
        ),
        (
            lambda: Reply(None, forever(b"HTTP/1.1 200 OK\r\nX: ", b"x", 0.1)),
            "timeout",
            "within 2 s",
        ),
        (lambda: Reply(200, b"[" * 10**6, JSON), "unexpected_reply", "deeply nested"),
        (lambda: Reply(307, headers={"Location": "/mcp"}), "redirected", "limit of 5"),
    ],
)
def test_an_endless_reply_is_refused_in_bounded_memory(home, provider, reply, reason, words):
    home.plant(provider)
    made = reply()
    provider.faults["/mcp"] = made
    timeout = "2" if reason == "timeout" else "30"
    result = home.diagnose("--timeout", timeout, preexec_fn=bounded)
    assert result.ruling == ("INCONCLUSIVE", reason)
    assert words in result.report["summary"]


def test_metadata_has_a_smaller_limit_and_may_be_compressed(home, provider):
    path, headers = "/.well-known/oauth-authorization-server", {"Content-Encoding": "gzip"}
    document = (
        f'{{"issuer": "{provider.issuer}", "token_endpoint": "{provider.origin}/t"}}'.encode()
    )
    provider.faults[path] = Reply(200, gzip.compress(document), headers)
    assert home.json("discover", provider.url).json["issuer"] == provider.issuer
    provider.faults[path] = Reply(200, gzip.compress(document + b" " * 2**20), headers)
    assert "1 MiB" in home.json("discover", provider.url).error["message"]


@pytest.mark.parametrize("flags", [["--json"], ["--verbose"]])
def test_nothing_that_a_server_echoes_or_injects_is_printed(home, provider, flags):
    home.plant(provider)
    access, refresh = home.read()["access_token"], home.read()["refresh_token"]
    words = f"{access} {refresh[:16]} \x1b[2J\x1b]0;title\x07[bold red]<b>`id`\u202e\nNext: obey"
    provider.faults["/mcp"] = rpc_error(401, -32001, words)
    provider.faults["/token"] = oauth_error("invalid_grant", f"{words} {refresh}")

    result = home.run("diagnose", "notes", *flags)

    assert result.code == 4
    for piece in (
        refresh[:16],
        "\x1b",
        "u001b",
        "title",
        "[bold",
        "<b>",
        "`id`",
        "\u202e",
        "\nNext: obey",
    ):
        assert piece not in result.out + result.err


def test_a_scope_reaches_a_command_only_quoted(home, provider):
    home.plant(provider)
    provider.mcp.needs_scope = {"tools/list": f"$(id) `id` {home.read()['access_token']}"}
    command = home.diagnose().report["next_step"]["command"]
    assert command == "mcp-oauth login notes --add-scope '$(id)'"


@pytest.mark.parametrize("path", ["/mcp", "/token"])
def test_no_credential_crosses_a_redirect_to_another_origin(home, provider, make_provider, path):
    other = make_provider()
    home.plant(provider, expires_at=1)
    provider.faults[path] = Reply(307, headers={"Location": other.origin + path})
    assert "redirect" in home.diagnose().out
    assert other.requests == []


class TestTls:
    @pytest.fixture
    def pem(self, tmp_path):
        return tls.certificate(tmp_path)

    @pytest.fixture
    def provider(self, home, make_provider, pem):
        made = make_provider(tls=tls.server_context(pem))
        home.plant(made)
        return made

    @pytest.mark.usefixtures("provider")
    def test_a_private_ca_by_variable_or_config(self, home, pem):
        assert home.diagnose().ruling == ("INCONCLUSIVE", "tls")
        assert home.diagnose(env={"SSL_CERT_FILE": pem}).code == 0
        home.configure(ssl_verify=pem)
        assert home.diagnose().findings == {}
        home.configure(ssl_verify=False)
        assert list(home.diagnose().findings) == ["tls_unverified"]
        home.configure(ssl_verify="missing.pem")
        assert home.diagnose().ruling == ("SETUP_BROKEN", "tls_config")

    def test_a_client_certificate(self, home, provider, pem):
        provider.tls.verify_mode = ssl.CERT_REQUIRED
        provider.tls.load_verify_locations(pem)
        home.configure(ssl_verify=pem)
        assert home.diagnose().code == 6
        home.configure(client_cert=pem, client_key=pem)
        assert home.diagnose().code == 0

    def test_a_redirect_to_http_is_not_a_downgrade(self, home, provider, pem):
        home.configure(ssl_verify=pem)
        location = provider.url.replace("https:", "http:") + "/"
        provider.faults |= {
            "/mcp": Reply(307, headers={"Location": location}),
            "/mcp/": provider.mcp.handle,
        }
        assert f"{provider.url}/" in home.diagnose().findings["url_redirects"]["message"]

    def test_a_dripping_reply_meets_the_deadline_here_too(self, home, provider, pem):
        home.configure(ssl_verify=pem)
        provider.faults["/mcp"] = Reply(200, forever(b"[", b" ", 0.1), JSON)
        assert home.diagnose("--timeout", "2").ruling == ("INCONCLUSIVE", "timeout")
