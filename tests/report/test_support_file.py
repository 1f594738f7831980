"""diagnose --report, against a server that echoes everything that it knows."""

import re
import stat
from urllib.parse import quote

import pytest

from tests.support.home import Home
from tests.support.provider import SECRETS, new_secret
from tests.support.replies import Reply
from tests.support.result import assert_no_secret

PERSON = {"sub": "u-4711", "email": "First.Account@example.com", "name": "Zorblat Quux"}
ID_HEADERS = ["X-Request-Id", "CF-Ray", "X-Correlation-Id", "X-Amzn-Trace-Id", "Traceparent"]


def echo_everything(provider):
    """Each reply has one thing that it should not in each place, and over a run all of them."""
    usual, turns = provider.handle, iter(range(10**6))

    def handle(request):
        reply = usual(request)
        cookie = new_secret("cookie")
        body = reply.body if isinstance(reply.body, dict) else {}
        sent = [*request.form.values(), *request.headers.values()]
        secrets = [s for s in SECRETS.copy() if s in f"{sent}{body}"]
        names = [*PERSON.values(), "zorblat-quux", quote(PERSON["email"].lower()), "Unknown Person"]
        known = [*secrets, cookie, *names]
        start = next(turns)
        ids = {name: known[(start + n) % len(known)] for n, name in enumerate(ID_HEADERS)}
        ids |= {f"X-{n}-Request-Id": each for n, each in enumerate(secrets[:3])}
        everything = " ".join(known)
        headers = {"X-Ms-Request-Id": "req-0042", **ids, "Set-Cookie": f"sid={cookie}; Path=/"}
        if reply.status == 401:
            challenge = reply.headers.get("WWW-Authenticate", "Bearer")
            headers["WWW-Authenticate"] = (
                f'{challenge}, error="invalid_token", error_description="{everything}", '
                f'realm="{everything}", scope="{known[0]}"'
            )
        if reply.status >= 400:
            reply.body = {"error": body.get("error", "no"), "error_description": everything}
        return Reply(reply.status, reply.body, {**reply.headers, **headers, "X-Echo": everything})

    provider.handle = handle


@pytest.fixture
def file(tmp_path):
    return tmp_path / "evidence.txt"


@pytest.mark.parametrize("fault", ["expired", "revoked", "session"])
@pytest.mark.parametrize("method", ["client_secret_post", "client_secret_basic"])
def test_it_has_the_evidence_and_nothing_private(home, make_provider, file, fault, method):
    provider = make_provider(reveals="id_token", person=PERSON)
    home.configure(url=provider.url, headers={"X-Api-Key": new_secret("key")})
    app = ("--client-id", "app", "--client-secret-stdin", "--auth-method", method)
    home.login(provider, *app, stdin=provider.add_client("app", method))
    provider.drop_access_tokens()
    provider.mcp.rejects_all = fault == "session"
    if fault == "revoked":
        provider.revoke_grants()
    echo_everything(provider)

    verdict, reason = home.diagnose("--write", "--report", file, "--verbose").ruling

    text = file.read_text()
    assert_no_secret(text)
    assert not re.search(rf"(?i)4711|first.account|zorblat|quux|unknown.person|{home.user}", text)
    for evidence in (
        "mcp-oauth 0.",
        f"{verdict} ({reason})",
        rf"> POST {provider.origin}/token",
        "< 401 in",
        "x-ms-request-id: req-0042",
        "error=invalid_token",
        f"passed: server_metadata {provider.origin}/.well-known/oauth-authorization-server",
        "  login\n",
        *["error: invalid_grant"] * (fault == "revoked"),
    ):
        assert evidence in text
    assert stat.S_IMODE(file.stat().st_mode) == 0o600


@pytest.mark.usefixtures("logged_in")
def test_of_a_server_that_is_down_or_a_file_that_is_broken(home, provider, file):
    provider.stop()
    assert home.diagnose("--report", file).ruling[1] == "unreachable"
    assert "failed: challenge" in file.read_text()
    home.file().write_text("{")
    assert home.diagnose("--report", file).ruling[1] == "file_corrupt"
    assert str(home.user) not in file.read_text()


@pytest.mark.usefixtures("logged_in")
def test_it_is_for_one_server_and_a_plain_file(home, provider, file):
    file.symlink_to(home.config)
    provider.requests.clear()
    for words in (
        ["--all", "--report", "x"],
        ["notes", "--report", "no/x"],
        ["notes", "--report", file],
    ):
        assert home.json("diagnose", *words).error["code"] == "usage"
    assert provider.requests == []


def test_a_path_with_a_space_and_a_server_that_is_passed_over(tmp_path, provider, file):
    home = Home(tmp_path / "Zorblat Quux/hermes", prepare=[])
    home.login(provider)
    home.configure("local", command="true")
    assert home.diagnose("--report", file, name="local").error["code"] == "usage"
    home.file().write_text("{")
    home.diagnose("--report", file)
    assert "Quux" not in file.read_text()
