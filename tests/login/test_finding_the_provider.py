"""Servers whose metadata is odd, missing, or published under the wrong scheme."""

import pytest

from tests.support import injected
from tests.support.home import approve, query_of
from tests.support.provider import RESOURCE_PATH, RESOURCE_ROOT, SERVER_PATH, new_secret
from tests.support.replies import Reply, page
from tests.support.stdio_client import link_in

UNKNOWN_PATH = Reply(403, {"message": "Missing Authentication Token"})


def move_resource_document(provider):
    provider.faults["/metadata"] = provider._resource_document
    provider.faults[RESOURCE_PATH] = UNKNOWN_PATH
    provider.faults[SERVER_PATH] = lambda _: provider.server_document()
    provider.resource_metadata["scopes_supported"] = ["found"]
    return f'resource_metadata="{provider.origin}/metadata"'


def endpoints_of(provider):
    authorize, token = (f"{provider.origin}/{path}" for path in ("authorize", "token"))
    return ["--authorization-endpoint", authorize, "--token-endpoint", token]


@pytest.mark.parametrize("between", [", ", ", Bearer "])
def test_sentry_names_its_metadata_twice(home, provider, between):
    pointer = move_resource_document(provider)
    provider.mcp.challenge = f'Bearer resource_metadata="/gone"{between}{pointer}'
    assert home.login(provider).json["scope"] == "found"


def test_api_gateway_renames_the_challenge(home, provider):
    renamed = {"x-amzn-Remapped-WWW-Authenticate": f"Bearer {move_resource_document(provider)}"}
    provider.faults["/mcp"] = lambda request: (
        None if "Authorization" in request.headers else Reply(401, b"", renamed)
    )
    assert home.login(provider).json["scope"] == "found"


@pytest.mark.parametrize("absent", [UNKNOWN_PATH, Reply(404), Reply(401)])
def test_a_guessed_path_that_is_not_there_is_no_allowlist(home, provider, absent):
    provider.mcp.challenge = "Bearer"
    paths = (RESOURCE_PATH, RESOURCE_ROOT, SERVER_PATH, "/register", "/authorize")
    provider.faults |= dict.fromkeys(paths, absent)
    error = home.refusal(provider)
    assert (error["code"], "approved" in error["message"]) == ("no_metadata", False)
    assert home.json("discover", provider.url).json["login"] == "blocked"
    assert (
        "legacy_discovery"
        in home.json("authorize", "notes", provider.url, "--client-id", "mine").findings
    )


def test_guessed_paths_that_may_be_there(home, provider):
    provider.mcp.challenge = "Bearer"
    provider.faults |= {
        RESOURCE_PATH: Reply(404),
        SERVER_PATH: Reply(404),
        "/register": UNKNOWN_PATH,
    }
    assert home.json("discover", provider.url).json["login"] == "unknown"
    assert home.refusal(provider)["code"] == "client_needed"


@pytest.mark.parametrize("absent", [Reply(404), page(403), Reply(200, {"issuer": "x"})])
def test_snowflake_publishes_no_metadata(home, provider, absent):
    provider.faults[SERVER_PATH] = absent
    secret = provider.add_client("mine")
    options = [*endpoints_of(provider), "--client-id", "mine", "--client-secret-stdin"]
    assert home.json("discover", provider.url, *options[:4]).json["login"] == "needs_client"
    home.login(provider, *options, stdin=secret)
    assert home.refreshes()
    assert [*home.json("status").report["exceptions"].values()] == options[1:4:2]
    assert home.json("exchange", approve(home.authorize("notes"))).code == 0


def test_a_secret_does_not_follow_another_named_token_endpoint(home, provider, make_provider):
    provider.faults[SERVER_PATH], other = Reply(404), make_provider()
    options = ["--client-id", "mine", "--client-secret-stdin"]
    home.login(provider, *endpoints_of(provider), *options, stdin=provider.add_client("mine"))
    link = home.authorize("notes", *endpoints_of(other), "--client-id", "mine")
    assert home.json("exchange", approve(link)).error["code"] == "client_refused"
    assert [each.form.get("client_secret") for each in other.seen("/token")] == [None]


def test_named_endpoints_waive_no_check_of_metadata_that_is_there(home, provider):
    provider.metadata["issuer"] = "https://other.test"
    assert home.refusal(provider, *endpoints_of(provider))["code"] == "issuer_mismatch"


def test_a_token_endpoint_that_does_not_resolve_is_found_before_anyone_approves(home, provider):
    home.inject(injected.resolve_names, {})
    provider.metadata["token_endpoint"] = "https://keycloak:8443/token"
    assert (
        home.json("discover", provider.url).error["code"] == home.refusal(provider)["code"] == "dns"
    )


def test_an_outage_is_not_taken_for_a_lack_of_metadata(home, provider):
    provider.faults[SERVER_PATH] = Reply(503)
    assert home.refusal(provider, *endpoints_of(provider))["code"] == "server_error"


def test_endpoints_that_are_published_as_http_are_reached_by_https(home, hosted):
    provider = hosted()
    plain = provider.origin.replace("https", "http")
    provider.mcp.challenge = f'Bearer resource_metadata="{plain}{RESOURCE_PATH}"'
    names = {"authorization": "authorize", "token": "token", "registration": "register"}
    provider.metadata |= {f"{name}_endpoint": f"{plain}/{path}" for name, path in names.items()}
    home.login(provider)
    assert home.read("meta.json")["token_endpoint"] == f"{provider.origin}/token"


class TestKeyInTheResource:
    """As at Zoho."""

    @pytest.fixture
    def keyed(self, provider):
        key = new_secret("key")
        provider.resource_metadata["resource"] = f"{provider.origin}/{key}/mcp"
        return f"{provider.url}?key={key}"

    @pytest.mark.parametrize("config", ["--config", "--no-config"])
    def test_status_hides_it(self, home, provider, keyed, config):
        resource = provider.resource_metadata["resource"]
        provider.metadata["device_authorization_endpoint"] = f"{provider.origin}/device"
        home.authorize("notes", keyed, "--resource", resource, "--device", config)
        assert home.json("exchange", "--device", "notes").code == 0
        assert "/[hidden]/mcp" in home.json("status").report["exceptions"]["resource"]
        assert "/[hidden]/mcp" in home.run("status", "notes").out

    def test_the_remedy_says_that_the_link_would_show_it(self, home, keyed):
        assert "the link will then show" in home.json("authorize", "notes", keyed).error["remedy"]

    def test_also_for_a_login_that_hermes_made(self, home, provider, keyed):
        home.plant(provider, resource=provider.resource_metadata["resource"])
        home.configure(url=keyed)
        assert "/[hidden]/mcp" in home.json("status").findings["hermes_refresh_risk"]["message"]


class TestRequirements:
    def test_pushed_requests(self, home, provider):
        provider.require_pushing()
        started = home.json("authorize", "notes", provider.url).json
        assert [*query_of(started["authorize_url"])] == [
            "client_id",
            "request_uri",
            "response_type",
        ]
        assert started["message"].count("This link works once, for ")
        assert started["link_expires_at"] < provider.now() + 91
        assert home.json("status").json["pending"][0]["expires_at"] == started["link_expires_at"]
        assert home.json("exchange", started["authorize_url"]).error["code"] == "paste_is_link"
        assert home.json("exchange", approve(started["authorize_url"])).code == 0
        assert {"state", "code_challenge", "resource"} < {*provider.seen("/pushed")[0].form}

    def test_a_pushed_link_is_made_anew_for_each_asking_and_its_paste_may_come_late(
        self, home, provider, clock
    ):
        def ask():
            text = home.run("plugin", "login", stdin="notes").json["parts"][0]["text"]
            return link_in(text)

        provider.require_pushing()
        home.configure(url=provider.url, auth="oauth")
        late = approve(ask())
        clock.skip(600)
        assert approve(ask()) != late
        assert home.json("exchange", late).code == 0
        assert len(provider.clients) == 1

        home.run("logout", "notes")
        ask()
        provider.clients["client1"] = "purged"
        assert home.json("exchange", approve(ask())).code == 0

    def test_a_pushed_link_is_not_to_be_opened_again(self, home, provider):
        provider.require_pushing()
        state = home.authorize("notes", provider.url) and provider.seen("/pushed")[0].form["state"]
        error = home.json("exchange", f"http://127.0.0.1/?error=access_denied&state={state}").error
        assert (error["code"], error["command"]) == ("access_denied", "mcp-oauth login notes")

    @pytest.mark.parametrize("is_published", [True, False])
    def test_dpop(self, home, provider, is_published):
        provider.resource_metadata["dpop_bound_access_tokens_required"] = is_published
        provider.mcp.challenge = None if is_published else 'DPoP algs="ES256"'
        provider.metadata["dpop_signing_alg_values_supported"] = None if is_published else ["ES256"]
        provider.token_reply["token_type"] = "DPoP"
        found = home.json("discover", provider.url)
        assert (found.json["login"], [*found.findings]) == ("works", ["dpop_required"])
        home.login(provider)
        assert "dpop_jkt" in provider.seen("/authorize")[0].query
        assert ("DPoP" in provider.seen("/token")[0].headers, "url" in home.servers["notes"]) == (
            True,
            False,
        )

    @pytest.mark.parametrize(
        ("metadata", "outlook"),
        [
            ({"require_signed_request_object": True}, "blocked"),
            ({"require_pushed_authorization_requests": True}, "blocked"),
            ({"dpop_signing_alg_values_supported": ["PS256"]}, "blocked"),
            ({"registration_endpoint": "http://plain.test/register"}, "blocked"),
            ({"token_endpoint_auth_methods_supported": ["private_key_jwt"]}, "needs_client"),
            ({"grant_types_supported": ["implicit"]}, "unknown"),
        ],
    )
    def test_discover_does_not_say_works(self, home, provider, metadata, outlook):
        provider.resource_metadata["dpop_bound_access_tokens_required"] = True
        provider.metadata |= metadata
        assert home.json("discover", provider.url).json["login"] == outlook
