"""The refusals that a login gets past unasked, and those that it must not."""

import pytest

from tests.support.home import approve, query_of
from tests.support.replies import oauth_error, times

OWN_APP = ["--client-id", "mine", "--client-secret-stdin"]


def methods_asked_for(provider):
    return [each.json["token_endpoint_auth_method"] for each in provider.seen("/register")]


class TestPublicClient:
    @pytest.fixture(autouse=True)
    def _as_cloudflare(self, provider):
        refusal = oauth_error("invalid_client_metadata", "Public clients are not allowed")
        provider.metadata["token_endpoint_auth_methods_supported"] = ["client_secret_post", "none"]
        provider.faults["/register"] = lambda request: (
            refusal if request.json["token_endpoint_auth_method"] == "none" else None
        )

    def test_it_registers_once_more_with_a_secret_and_remembers(self, home, provider):
        home.login(provider)
        home.login(provider)
        assert methods_asked_for(provider) == ["none", *["client_secret_post"] * 2]
        assert home.refreshes()

    def test_not_against_the_users_word(self, home, provider):
        assert home.refusal(provider, "--auth-method", "none")["code"] == "registration_refused"
        assert methods_asked_for(provider) == ["none"]


class TestOnlyBasic:
    """As at Okta."""

    @pytest.fixture
    def secret(self, provider):
        return provider.add_client("mine", "client_secret_basic")

    def used_basic(self, provider, path="/token"):
        return ["Authorization" in each.headers for each in provider.seen(path)]

    def test_the_other_method_is_tried_once_and_remembered(self, home, provider, secret):
        home.login(provider, *OWN_APP, stdin=secret)
        assert home.refreshes()
        home.login(provider)
        assert self.used_basic(provider) == [False, True, True, True]

    @pytest.mark.parametrize("path", ["/device", "/pushed"])
    def test_also_where_the_link_takes_a_request(self, home, provider, secret, path):
        provider.metadata["device_authorization_endpoint"] = f"{provider.origin}/device"
        provider.require_pushing()
        flow = ["--device"] * (path == "/device")
        link = home.authorize("notes", provider.url, *OWN_APP, *flow, stdin=secret)
        assert home.json("exchange", *flow, "notes" if flow else approve(link)).code == 0
        assert (self.used_basic(provider, path), self.used_basic(provider)) == (
            [False, True],
            [True],
        )

    @pytest.mark.parametrize("named_by", ["user", "config", "metadata"])
    def test_not_where_a_method_is_named(self, home, provider, secret, named_by):
        post = "client_secret_post"
        if named_by == "config":
            home.configure(
                url=provider.url, auth="oauth", oauth={"token_endpoint_auth_method": post}
            )
        if named_by == "metadata":
            provider.metadata["token_endpoint_auth_methods_supported"] = [post]
        named = ["--auth-method", post] * (named_by == "user")
        assert (
            home.login(provider, *OWN_APP, *named, stdin=secret, expect=1).error["code"]
            == "client_refused"
        )
        assert self.used_basic(provider) == [False]

    def test_not_for_a_code_that_is_refused_with_a_401(self, home, provider, secret):
        provider.faults["/token"] = times(1, oauth_error("invalid_grant", status=401))
        assert (
            home.login(provider, *OWN_APP, stdin=secret, expect=1).error["code"] == "code_expired"
        )

    def test_never_in_a_refresh(self, home, provider):
        home.login(provider, *OWN_APP, stdin=provider.add_client("mine"))
        provider.clients["mine"]["token_endpoint_auth_method"] = "client_secret_basic"
        provider.drop_access_tokens()
        assert home.diagnose().ruling == ("REFRESH_DEAD", "client_refused")
        assert self.used_basic(provider) == [False, False]


def refusing(parameter, word, error, description=""):
    fields = {"error": error, "error_description": description}
    return lambda asked: fields if word in asked.get(parameter, "") else None


class TestWhatWeAdded:
    @pytest.fixture(autouse=True)
    def _offers_offline_access(self, provider):
        provider.metadata["scopes_supported"] = ["read", "offline_access"]

    @pytest.mark.parametrize(
        ("refusal", "scope"),
        [
            (
                ("prompt", "consent", "invalid_request", "unsupported prompt value"),
                "read offline_access",
            ),
            (("prompt", "consent", "invalid_request"), "read offline_access"),
            (("prompt", "consent", "consent_required"), "read offline_access"),
            (("scope", "offline", "invalid_scope"), "read"),
            (("scope", "offline", "invalid_scope", "Bad. Allowed scopes: read, write"), "read"),
            (("scope", "offline", "invalid_request", "offline_access is not allowed"), "read"),
        ],
    )
    def test_a_fresh_link_leaves_it_out_and_so_does_the_next_login(
        self, home, provider, refusal, scope
    ):
        provider.refuses_link = refusing(*refusal)
        refused = home.login(provider, expect=1)
        link = refused.json["authorize_url"]
        assert refused.error["code"] == "request_refused"
        assert (query_of(link)["scope"], query_of(link).get("prompt")) == (scope, None)
        assert "code=" in approve(home.authorize("notes", provider.url))
        assert home.json("exchange", approve(link)).code == 0
        assert home.login(provider, "--add-scope", "write").code == 0

    def test_a_pushed_request_is_amended_before_anyone_sees_it(self, home, provider):
        provider.require_pushing()
        provider.refuses_link = refusing("scope", "offline", "invalid_scope")
        assert home.login(provider).json["scope"] == "read"

    @pytest.mark.parametrize(
        ("refusal", "options", "code"),
        [
            (
                ("prompt", "consent", "access_denied", "the prompt was declined"),
                [],
                "access_denied",
            ),
            (("prompt", "consent", "invalid_request", "bad redirect_uri"), [], "access_denied"),
            (
                ("prompt", "consent", "invalid_request"),
                ["--param", "prompt=consent"],
                "access_denied",
            ),
            (("scope", "read", "invalid_scope", "unknown scope: read."), [], "invalid_scope"),
            (
                ("scope", "offline", "invalid_scope"),
                ["--add-scope", "offline_access"],
                "invalid_scope",
            ),
        ],
    )
    def test_no_other_refusal_gets_one(self, home, provider, refusal, options, code):
        provider.refuses_link = refusing(*refusal)
        refused = home.login(provider, *options, expect=1)
        assert (refused.error["code"], "authorize_url" in refused.json) == (code, False)

    def test_a_guess_that_did_not_help_is_forgotten(self, home, provider):
        provider.refuses_link = refusing("scope", "wrong", "invalid_scope")
        link = home.login(provider, "--scope", "wrong", expect=1).json["authorize_url"]
        assert home.json("exchange", approve(link)).error["code"] == "invalid_scope"
        assert home.login(provider, "--scope", "read").json["scope"] == "read offline_access"

    @pytest.mark.parametrize("is_refused_again", [False, True])
    def test_a_mistyped_scope_costs_no_later_login_its_refresh_token(
        self, home, provider, is_refused_again
    ):
        home.login(provider)
        provider.refuses_link = refusing("scope", "typo", "invalid_scope")
        link = home.login(provider, "--add-scope", "typo", expect=1).json["authorize_url"]
        if is_refused_again:
            home.run("exchange", approve(link), expect=1)
        assert query_of(home.authorize("notes"))["scope"] == "read offline_access"

    def test_nor_does_a_refusal_that_had_another_cause(self, home, provider):
        provider.refuses_link = refusing("scope", "read", "invalid_scope")
        link = home.login(provider, expect=1).json["authorize_url"]
        home.run("exchange", approve(link), expect=1)
        assert query_of(home.authorize("notes"))["scope"] == "read offline_access"

    def test_a_device_request_is_amended_too(self, home, provider):
        provider.metadata["device_authorization_endpoint"] = f"{provider.origin}/device"
        provider.faults["/device"] = lambda request: (
            b"offline" in request.body and oauth_error("invalid_scope")
        )
        assert home.json("authorize", "notes", provider.url, "--device").json["scope"] == "read"


class TestCallbackIss:
    def test_one_that_was_not_needed_is_not_kept(self, home, provider):
        callback = approve(home.authorize("notes", provider.url))
        home.run("exchange", callback, "--callback-iss", "https://other.test")
        assert home.json("status").report["exceptions"] == {}

    def test_monday_leaves_out_the_path(self, home, make_provider):
        provider = make_provider(issuer_path="/mcp-auth")
        provider.sends_iss = provider.origin
        home.login(provider, "--callback-iss", provider.origin)
        assert home.json("status").report["exceptions"] == {"callback_iss": provider.origin}
        assert home.login(provider).code == 0
        provider.sends_iss = f"{provider.origin}/another"
        assert home.login(provider, expect=1).error["code"] == "iss_mismatch"

    def test_nothing_waives_one_on_another_origin(self, home, provider):
        other = provider.sends_iss = "https://other.test"
        callback = approve(home.authorize("notes", provider.url))
        for options in ([], ["--callback-iss", other]):
            error = home.json("exchange", callback, *options).error
            assert (error["code"], "--" in error["remedy"]) == ("iss_mismatch", False)
        assert home.json("authorize", "notes", "--callback-iss", other).code == 2
        assert provider.seen("/token") == []
