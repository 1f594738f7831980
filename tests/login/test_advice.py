"""Each remedy that names an option or a command, followed as it is written, to a working login."""

import ast
import base64
import hashlib
import json
import re
import shlex
import ssl
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from joserfc import jws

from tests.support import injected, tls, tunnels
from tests.support.home import ROOT, approve
from tests.support.provider import RESOURCE_PATH, SERVER_PATH, jwt, new_secret
from tests.support.replies import Reply, oauth_error

APP = "--client-id CLIENT_ID --client-secret-stdin"
KEY = "`mcp-oauth use-key NAME URL`"
ROBOT = "--grant client-credentials --client-id robot"


@dataclass
class Operator:
    """Knows nothing but what an error says, and what only the provider's owner can know."""

    home: object
    provider: object
    words: list = field(default_factory=list)
    known: dict = field(default_factory=dict)  # What each word in capitals stands for.
    stdin: str = ""
    callback: str = ""
    result: object = None

    def begin(self, options="", url=None):
        self.known = {"NAME": "notes", "URL": self.provider.url, **self.known}
        self.words = ["login", "notes", url or self.provider.url, *shlex.split(options)]
        return self.run()

    def run(self):
        self.result = self.home.json(*self.words, stdin=self.stdin)
        if "error" not in self.result.json and "authorize_url" in self.result.json:
            if self.result.json["user_code"]:
                return self.give("exchange", "--device", "notes")
            self.callback = approve(self.result.json["authorize_url"])
            return self.give("exchange", self.callback)
        return self

    def give(self, *words):
        self.result = self.home.json(*words)
        return self

    def follow(self, code, advice, **known):
        """`advice` is a quotation from the remedy. A list gives a word its values in turn."""
        document, self.known = self.result.json, self.known | known
        if "error" in document:
            found, remedy = document["error"]["code"], document["error"]["remedy"]
        else:
            found, remedy = self.result.ruling[1], self.result.report["next_step"]["message"]
        assert (found, advice in remedy, self.result.code != 0) == (code, True, True), remedy
        words = [re.sub(r"\b[A-Z_]{3,}\b", self._value, w) for w in shlex.split(advice.strip("`"))]
        if words[:2] == ["exchange", "with"]:
            return self.give("exchange", self.callback, *words[2:])
        self.words = words[1:] if words[0] == "mcp-oauth" else [*self.words, *words]
        return self.run()

    def _value(self, word):
        value = self.known[word[0]]
        return str(value.pop(0) if isinstance(value, list) else value)

    def make_an_app(self, method="client_secret_post"):
        self.known["CLIENT_ID"], self.stdin = "mine", self.provider.add_client("mine", method) or ""

    def make_a_key(self):
        self.stdin = self.provider.add_key()


@pytest.fixture
def operator(home, provider):
    made = Operator(home, provider)
    yield made
    assert made.result.code == 0, made.result
    assert home.diagnose().ruling[0] == "TOKEN_OK"


def offer_the_device_flow(provider):
    provider.metadata["device_authorization_endpoint"] = f"{provider.origin}/device"


class TestDiscovery:
    def test_no_metadata(self, operator, provider):
        provider.faults[SERVER_PATH] = Reply(404)
        operator.make_an_app("none")
        urls = [f"{provider.origin}/authorize", f"{provider.origin}/token"]
        advice = "--authorization-endpoint URL --token-endpoint URL --client-id CLIENT_ID"
        operator.begin().follow("no_metadata", advice, URL=urls)

    @pytest.mark.parametrize(
        ("metadata", "faults", "code"),
        [
            ({}, {SERVER_PATH: Reply(404)}, "no_metadata"),
            ({"token_endpoint": None}, {}, "invalid_metadata"),
            ({"code_challenge_methods_supported": ["plain"]}, {}, "pkce_unsupported"),
            ({"authorization_endpoint": None}, {}, "flow_unsupported"),
            ({}, {"/register": Reply(403, "Forbidden")}, "registration_refused"),
        ],
    )
    def test_a_key_in_place_of_a_login(self, operator, provider, metadata, faults, code):
        provider.metadata, provider.faults = metadata, faults
        operator.make_a_key()
        operator.begin().follow(code, KEY)

    @pytest.mark.parametrize("code", ["no_metadata", "invalid_metadata"])
    def test_no_issuer_is_named(self, operator, provider, code):
        provider.resource_metadata["authorization_servers"] = []
        provider.faults[RESOURCE_PATH] = Reply(404) if code == "no_metadata" else None
        operator.begin().follow(code, "--issuer ISSUER", ISSUER=provider.issuer)

    def test_every_exception_in_turn_and_then_an_app(self, operator, provider):
        provider.resource_metadata["resource"] = resource = "https://tenants.test/mcp"
        provider.metadata |= {"issuer": (issuer := f"{provider.origin}/other")}
        provider.metadata |= {
            "code_challenge_methods_supported": None,
            "registration_endpoint": None,
        }
        provider.metadata["authorization_response_iss_parameter_supported"] = True
        operator.make_an_app()
        operator.begin().follow("resource_mismatch", "--resource RESOURCE", RESOURCE=resource)
        operator.follow("issuer_mismatch", "--issuer ISSUER", ISSUER=issuer)
        operator.follow("pkce_unadvertised", "--assume-pkce")
        assert "command" not in operator.result.error
        operator.follow("client_needed", APP)
        operator.follow("iss_missing", "exchange with --allow-missing-iss")

    def test_only_one_endpoint_is_named(self, operator, provider):
        provider.faults[SERVER_PATH] = Reply(404)
        operator.make_an_app("none")
        operator.begin(f"--token-endpoint {provider.origin}/token --client-id mine")
        operator.follow(
            "no_metadata", "--authorization-endpoint URL", URL=f"{provider.origin}/authorize"
        )

    def test_a_resource_that_is_not_named(self, operator, provider):
        provider.resource_metadata["resource"] = None
        operator.begin().follow("resource_mismatch", "--resource RESOURCE", RESOURCE=provider.url)

    @pytest.mark.parametrize(
        "lost",
        ["resource listed declared", "resource listed", "resource", "listed declared", "declared"],
    )
    def test_behind_a_tls_proxy(self, operator, hosted, lost):
        provider = operator.provider = hosted()
        plain, advice = provider.origin.replace("https", "http"), []
        if "resource" in lost:
            provider.resource_metadata["resource"] = f"{plain}/mcp"
            advice.append(f"--resource {plain}/mcp")
        if "listed" in lost:
            provider.resource_metadata["authorization_servers"] = [plain]
        if "declared" in lost:
            provider.sends_iss = True
            provider.metadata |= {"issuer": plain, "token_endpoint": f"{plain}/token"}
        advice += [f"--issuer {provider.origin}"] * (lost != "resource")
        code = "resource_mismatch" if "resource" in lost else "issuer_mismatch"
        assert operator.begin().follow(code, " ".join(advice)).home.refreshes()

    def test_plain_http(self, operator, home, provider):
        home.inject(injected.resolve_names, {"notes.test": ["127.0.0.1"]})
        provider.go_by("notes.test")
        operator.begin().follow("insecure_url", "--allow-http")

    def test_a_plain_issuer_of_a_server_that_has_https(self, operator, home, provider, hosted):
        server = operator.provider = hosted()
        home.inject(injected.resolve_names, dict.fromkeys((tls.HOST, "auth.test"), ("127.0.0.1",)))
        server.resource_metadata["authorization_servers"] = [provider.go_by("auth.test").issuer]
        server.access_tokens = provider.access_tokens
        operator.begin().follow("issuer_mismatch", "--allow-http")

    def test_a_private_issuer(self, operator, home, provider, hosted):
        """Only the proxy knows the server's name, so it is not known to be private itself."""
        server = operator.provider = hosted()
        home.inject(injected.resolve_names, {})
        server.resource_metadata["authorization_servers"] = [provider.issuer]
        server.access_tokens = provider.access_tokens
        with tunnels.running("http") as home.env["HTTPS_PROXY"]:
            operator.begin().follow("address_refused", "--issuer ISSUER", ISSUER=provider.issuer)
        del home.env["HTTPS_PROXY"]
        home.inject(injected.resolve_names, {tls.HOST: ["127.0.0.1"]})


class TestFlows:
    @pytest.mark.parametrize(
        ("metadata", "code"),
        [
            ({"authorization_endpoint": None}, "flow_unsupported"),
            ({"code_challenge_methods_supported": ["plain"]}, "pkce_unsupported"),
        ],
    )
    def test_only_the_device_flow(self, operator, provider, metadata, code):
        provider.metadata |= metadata
        offer_the_device_flow(provider)
        operator.begin().follow(code, "--device")

    def test_no_device_flow(self, operator):
        operator.begin("--device").follow("flow_unsupported", "--no-device")

    def test_only_client_credentials(self, operator, provider):
        provider.metadata |= {
            "authorization_endpoint": None,
            "grant_types_supported": ["client_credentials"],
        }
        operator.make_an_app()
        operator.begin().follow(
            "flow_unsupported", f"`mcp-oauth login NAME URL --grant client-credentials {APP}`"
        )

    @pytest.mark.parametrize("advice", ["--device", "--resource RESOURCE"])
    def test_a_key_in_the_resource(self, operator, provider, advice):
        key = new_secret("key")
        provider.resource_metadata["resource"] = f"{provider.url}?key={key}"
        if advice == "--device":
            offer_the_device_flow(provider)
        operator.begin(url=f"{provider.url}?key={key}").follow(
            "url_has_secret", advice, RESOURCE=provider.url
        )

    def test_nothing_is_pending(self, operator, home, provider):
        offer_the_device_flow(provider)
        operator.known = {"NAME": "notes", "URL": provider.url}
        operator.give("exchange", "--device", "notes")
        operator.follow("no_pending_login", "`mcp-oauth authorize NAME URL --device`")

    def test_a_device_login_is_pasted(self, operator, home, provider):
        offer_the_device_flow(provider)
        home.authorize("notes", provider.url, "--device")
        operator.give("exchange", "done")
        operator.follow("paste_incomplete", "`mcp-oauth exchange --device NAME`", NAME="notes")

    def test_the_paste_of_another_link(self, operator, home, provider):
        home.authorize("notes", provider.url)
        operator.give("exchange", f"http://127.0.0.1:8765/callback?code=made-up&state={'0' * 32}")
        operator.follow("state_unknown", "`mcp-oauth authorize NAME`", NAME="notes")

    def test_a_login_that_has_no_link(self, operator, home, provider):
        operator.stdin = provider.add_client("robot")
        operator.begin(f"{ROBOT} --client-secret-stdin")
        operator.result = home.follow(home.json("authorize", "notes").error["command"])

    def test_the_name_is_a_moved_servers(self, operator, home, make_provider):
        home.login(make_provider(), "--no-config")
        assert "log out of it first" in operator.begin().result.error["remedy"]
        home.run("logout", "notes")
        operator.run()


class TestClients:
    def test_the_command_keeps_what_was_given(self, operator, home, provider):
        provider.metadata["registration_endpoint"] = None
        command = operator.begin("--scope mine --no-config").result.error["command"]
        operator.stdin, operator.words = provider.add_client("CLIENT_ID"), shlex.split(command)[1:]
        assert (operator.run().result.json["scope"], home.config.exists()) == ("mine", False)

    @pytest.mark.parametrize(
        "reply", [Reply(403, "Forbidden"), oauth_error("invalid_client_metadata")]
    )
    def test_registration_is_refused(self, operator, provider, reply):
        provider.faults["/register"] = reply
        operator.make_an_app()
        operator.begin().follow("registration_refused", APP)

    def test_a_public_client_is_refused(self, operator, provider):
        refusal = oauth_error("invalid_client_metadata")
        provider.faults["/register"] = lambda request: b'"none"' in request.body and refusal
        operator.begin("--auth-method none")
        operator.follow("registration_refused", "--auth-method client_secret_post")

    def test_a_metadata_document(self, operator, provider):
        provider.metadata |= {
            "registration_endpoint": None,
            "client_id_metadata_document_supported": True,
        }
        provider.add_client(document := "https://mine.test/client.json", "none")
        operator.begin().follow("client_needed", "--client-metadata-url URL", URL=document)

    def test_a_secret_without_an_id(self, operator):
        operator.make_an_app()
        operator.begin("--client-secret-stdin").follow("client_needed", "--client-id CLIENT_ID")

    def test_an_id_without_its_secret_then_a_wrong_one_then_the_wrong_method(
        self, operator, provider
    ):
        provider.metadata["token_endpoint_auth_methods_supported"] = ["client_secret_post"]
        operator.make_an_app("client_secret_basic")
        right, operator.stdin = operator.stdin, new_secret("wrong")
        operator.begin("--client-id mine").follow("client_refused", "--client-secret-stdin")
        operator.stdin = right
        operator.follow("client_refused", "--client-secret-stdin")
        operator.follow("client_refused", "--auth-method METHOD", METHOD="client_secret_basic")

    def test_the_redirect_uri(self, operator, provider):
        refusal, uri = oauth_error("invalid_redirect_uri"), "https://mine.test/callback"
        provider.faults["/register"] = lambda request: (
            None if uri.encode() in request.body else refusal
        )
        operator.begin().follow(
            "redirect_uri_refused", "--redirect-uri http://localhost:8765/callback"
        )
        operator.follow("redirect_uri_refused", "--redirect-uri URI", URI=uri)

    def test_a_key_that_has_to_be_named(self, operator, home, provider):
        def as_entra(request):
            assertion = jws.extract_compact(request.form["client_assertion"].encode())
            header, audience = assertion.headers(), json.loads(assertion.payload)["aud"]
            is_right = (header.get("kid"), header.get("x5t#S256"), audience) == wanted
            return None if is_right else oauth_error("invalid_client")

        pem, wrong = tls.certificate(home.user), home.user / "wrong.pem"
        wrong.write_text("neither")
        der = ssl.PEM_cert_to_DER_cert(Path(pem).read_text().partition("-----BEGIN PRIVATE")[0])
        thumbprint = base64.urlsafe_b64encode(hashlib.sha256(der).digest()).decode().rstrip("=")
        wanted, provider.faults["/token"] = (
            ("one", thumbprint, f"{provider.origin}/token"),
            as_entra,
        )
        operator.begin(f"{ROBOT} --private-key {wrong}")
        operator.follow("credential_file", "--private-key FILE", FILE=pem)
        operator.follow("client_refused", "--key-id KID", KID="one")
        operator.follow("client_refused", "--certificate FILE", FILE=wrong)
        operator.follow("credential_file", "--certificate FILE", FILE=pem)
        operator.follow("client_refused", "--assertion-audience token-endpoint")
        assert home.refreshes()

    def test_the_identity_providers_client(self, operator, home, provider, make_provider):
        def trade(request):
            is_known = idp._authenticated(request) == "app"
            return (
                Reply(200, {"access_token": jwt()}) if is_known else oauth_error("invalid_client")
            )

        idp, secret, id_token = make_provider(), home.user / "secret", home.user / "id.jwt"
        idp.faults["/token"] = trade
        secret.write_text(idp.add_client("app", "client_secret_basic") + "\n")
        id_token.write_text(jwt())
        options = f"--grant id-jag --client-id robot --id-token-file {id_token} --idp-client-id app"
        operator.begin(f"{options} --idp-issuer {idp.issuer}/wrong")
        operator.follow("no_metadata", "--idp-issuer ISSUER", ISSUER=idp.issuer)
        operator.follow("credential_file", "--idp-client-secret-file FILE", FILE=secret)
        assert home.refreshes()


class TestCallbacks:
    def test_another_iss(self, operator, make_provider):
        provider = operator.provider = make_provider(issuer_path="/mcp-auth")
        provider.sends_iss = provider.origin
        operator.begin().follow("iss_mismatch", f"exchange with --callback-iss {provider.origin}")

    @pytest.mark.parametrize(
        ("code", "parameter", "advice"),
        [
            ("invalid_scope", "scope", "--scope SCOPES"),
            ("invalid_target", "resource", "--resource RESOURCE"),
        ],
    )
    def test_a_refused_value(self, operator, provider, code, parameter, advice):
        provider.refuses_link = lambda asked: asked[parameter] != "urn:right" and {"error": code}
        operator.begin().follow(code, advice, SCOPES="urn:right", RESOURCE="urn:right")

    def test_a_token_for_another_audience(self, operator, provider):
        def as_auth0(asked):
            provider.audience = asked.get("audience", "https://tenant.test/userinfo")
            provider.mcp.rejects_all = "audience" not in asked

        provider.refuses_link = as_auth0
        operator.begin().follow(
            "foreign_audience", "--param audience=API_ID", API_ID="https://api.test"
        )


def options_in(*patterns):
    files = (file for pattern in patterns for file in ROOT.glob(pattern))
    nodes = (node for file in files for node in ast.walk(ast.parse(file.read_text())))
    texts = (str(node.value) for node in nodes if isinstance(node, ast.Constant))
    return {option for text in texts for option in re.findall(r"--[a-z][a-z-]+", text)}


def test_each_option_that_a_login_names_is_followed_here():
    named = options_in(
        *(f"mcp_oauth_tools/{part}/*.py" for part in ("login", "oauth", "transport", "."))
    )
    of_other_commands = {
        "--force",
        "--write",
        "--verbose",
        "--help",
        "--home",
        "--profile",
        "--report",
        "--for",
        "--to",
    }
    assert named - options_in("tests/login/test_advice.py") <= of_other_commands
