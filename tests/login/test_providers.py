"""The ways in which real providers depart from the textbook, each named after where it was seen."""

import json

import pytest

from tests.support.home import approve, query_of
from tests.support.provider import RESOURCE_PATH, RESOURCE_ROOT, SERVER_PATH, new_secret
from tests.support.replies import Reply, oauth_error, page, rpc_error


class TestChallengeAndDiscovery:
    def test_google_lists_tools_to_anyone(self, home, provider):
        provider.mcp.open_methods = ("*",)
        assert "token_unproven" in home.login(provider).findings
        assert home.diagnose().ruling == ("TOKEN_OK", "unproven")
        assert home.refreshes()
        assert provider.mcp.calls == []

    def test_only_tools_list_asks_for_a_token(self, home, provider):
        provider.mcp.open_methods = ("initialize", "notifications/initialized")
        provider.mcp.challenge = 'Bearer scope="from-challenge"'
        assert home.login(provider).json["scope"] == "from-challenge"
        provider.drop_access_tokens()
        assert home.diagnose().ruling == ("REFRESH_FIXED", "token_rejected")

    @pytest.mark.parametrize(
        "challenge",
        ["", "Bearer", 'Bearer realm="unclosed', "=,;", 'Bearer resource_metadata="ORIGIN/gone"'],
    )
    def test_a_bare_or_malformed_challenge(self, home, provider, challenge):
        provider.mcp.challenge = challenge.replace("ORIGIN", provider.origin)
        assert home.login(provider).ruling == ("TOKEN_OK", "accepted")

    @pytest.mark.parametrize(
        "bad", [Reply(500), page(200), Reply(200, "{oops"), Reply(200, {"resource": "x"})]
    )
    def test_a_bad_candidate_does_not_end_the_walk(self, home, provider, bad):
        good = Reply(200, {"resource": provider.origin, "authorization_servers": [provider.issuer]})
        provider.faults |= {RESOURCE_PATH: bad, RESOURCE_ROOT: good}
        assert query_of(home.authorize("notes", provider.url))["resource"] == provider.origin

    def test_cloudflare_wants_a_user_agent(self, home, provider):
        home.login(provider)
        assert home.refreshes()
        ours = [request for request in provider.requests if request.path != "/authorize"]
        assert {request.headers["User-Agent"].split("/")[0] for request in ours} == {"mcp-oauth"}

    def test_litellm_redirects_to_a_trailing_slash(self, home, provider):
        provider.faults |= {
            "/mcp": Reply(307, headers={"Location": "/mcp/"}),
            "/mcp/": provider.mcp.handle,
        }
        assert f"{provider.url}/" in home.login(provider).findings["url_redirects"]["message"]

    @pytest.mark.parametrize("replies", ["events", "chatty", "unterminated"])
    def test_an_sse_reply_is_read_up_to_our_answer(self, home, provider, replies):
        provider.mcp.replies = replies
        assert home.login(provider).ruling == ("TOKEN_OK", "accepted")

    def test_stripe_has_an_issuer_with_a_path(self, home, make_provider):
        provider = make_provider(issuer_path="/mcp-auth")
        home.login(provider)
        assert home.read("meta.json")["issuer"] == f"{provider.origin}/mcp-auth"

    def test_asana_serves_stale_metadata_at_the_mcp_origin(self, home, provider, make_provider):
        current = make_provider()
        current.access_tokens = provider.access_tokens
        provider.resource_metadata["authorization_servers"] = [current.issuer]
        home.login(provider)
        assert home.refreshes()
        assert provider.seen("/token") == provider.seen(SERVER_PATH) == []

    def test_google_lists_its_issuer_with_a_slash(self, home, provider):
        provider.resource_metadata["authorization_servers"] = [f"{provider.issuer}/"]
        started = home.json("authorize", "notes", provider.url)
        callback = approve(started.json["authorize_url"])
        assert "issuer_slash" in started.findings
        assert (
            home.json("exchange", f"{callback}&iss={provider.issuer}/").error["code"]
            == "iss_mismatch"
        )
        assert home.json("exchange", f"{callback}&iss={provider.issuer}").code == 0

    @pytest.mark.parametrize("declared", ["ORIGIN", "ORIGIN/{tenantid}/v2.0"])
    def test_atlassian_and_entra_declare_another_issuer(self, home, make_provider, declared):
        provider = make_provider(issuer_path="/common")
        declared = provider.metadata["issuer"] = declared.replace("ORIGIN", provider.origin)
        error = home.refusal(provider)
        assert (error["code"], error["needs_person"], error.get("command")) == (
            "issuer_mismatch",
            True,
            None,
        )
        assert f"{provider.issuer} claims to be from {declared}." in error["message"]
        assert "--issuer" in error["remedy"]

        home.login(provider, "--issuer", declared)
        assert home.json("status").report["exceptions"] == {"issuer": declared}
        assert home.authorize("notes")

    def test_cognito_does_not_advertise_pkce(self, home, provider):
        provider.metadata["code_challenge_methods_supported"] = None
        assert "--assume-pkce" in home.refusal(provider)["remedy"]
        home.login(provider, "--assume-pkce")
        assert "--assume-pkce" in home.run("status").out
        provider.metadata["code_challenge_methods_supported"] = ["plain"]
        assert home.refusal(provider, "--assume-pkce")["code"] == "pkce_unsupported"

    @pytest.mark.parametrize("path", ["", "/", "/mcp/"])
    def test_a_resource_is_sent_exactly_as_published(self, home, provider, path):
        published = provider.resource_metadata["resource"] = provider.origin + path
        assert (home.login(provider).findings, "url" in home.servers["notes"]) == ({}, False)
        assert home.refreshes()
        assert provider.seen("/authorize")[0].query["resource"] == published
        assert [request.form["resource"] for request in provider.seen("/token")] == [published] * 2

    @pytest.mark.parametrize("other", ["https://tenants.example/mcp", "ORIGIN/mc"])
    def test_a_resource_that_is_someone_elses(self, home, provider, other):
        other = provider.resource_metadata["resource"] = other.replace("ORIGIN", provider.origin)
        error = home.refusal(provider)
        assert (error["code"], error["needs_person"]) == ("resource_mismatch", True)
        home.login(provider, "--resource", other)
        assert home.refreshes()

    def test_default_endpoints_where_there_is_no_metadata_at_all(self, home, provider):
        provider.mcp.challenge = "Bearer"
        provider.faults |= {RESOURCE_PATH: Reply(404), SERVER_PATH: page(200, "Single-page app")}
        home.login(provider)
        assert home.refreshes()

    @pytest.mark.parametrize(
        ("path", "reply", "code"),
        [
            (RESOURCE_PATH, Reply(503), "server_error"),
            (RESOURCE_PATH, page(403), "firewall"),
            (SERVER_PATH, Reply(429), "rate_limited"),
            (
                SERVER_PATH,
                Reply(200, {"issuer": "https://other.example", "token_endpoint": "x"}),
                "issuer_mismatch",
            ),
            (SERVER_PATH, Reply(200, {"issuer": "https://other.example"}), "invalid_metadata"),
        ],
    )
    def test_but_never_after_an_outage_or_a_mismatch(self, home, provider, path, reply, code):
        provider.mcp.challenge = "Bearer"
        provider.faults |= {RESOURCE_PATH: Reply(404), SERVER_PATH: Reply(404), path: reply}
        assert home.refusal(provider)["code"] == code

    @pytest.mark.parametrize(
        ("field", "value", "code"),
        [
            ("authorization_endpoint", "javascript:alert(1)", "invalid_url"),
            ("authorization_endpoint", "https://a.example/\n```\nhello", "invalid_url"),
            ("token_endpoint", "http://plain.example/token", "insecure_url"),
        ],
    )
    def test_an_unsafe_endpoint(self, home, provider, field, value, code):
        provider.metadata[field] = value
        assert home.refusal(provider)["code"] == code

    def test_s3_answers_403_for_a_path_that_is_absent(self, home, provider):
        denied = Reply(403, '<?xml version="1.0"?><Error><Code>AccessDenied</Code></Error>')
        provider.mcp.challenge = "Bearer"
        provider.faults |= {RESOURCE_PATH: denied, RESOURCE_ROOT: denied}
        assert home.login(provider).code == 0

    def test_a_firewall_before_the_metadata_does_not_stop_a_refresh(self, home, provider):
        home.plant(provider)
        provider.faults[RESOURCE_PATH] = page(403)
        assert home.refreshes()

    def test_too_many_authorization_servers(self, home, provider):
        provider.resource_metadata["authorization_servers"] = [provider.issuer] * 11
        assert "limit of 10" in home.refusal(provider)["message"]


class TestRegistration:
    @pytest.mark.parametrize("is_advertised", [True, False])
    def test_github_has_none(self, home, provider, is_advertised):
        provider.faults["/register"] = Reply(404)
        provider.metadata |= {} if is_advertised else {"registration_endpoint": None}
        error = home.refusal(provider)
        assert "http://127.0.0.1:8765/callback" in error["remedy"]
        started = home.follow(error["command"], stdin=provider.add_client("CLIENT_ID"))
        assert home.json("exchange", approve(started.json["authorize_url"])).code == 0

    def test_the_command_for_an_app_never_drops_the_urls_query(self, home, provider):
        provider.metadata["registration_endpoint"] = None
        error = home.json("authorize", "notes", f"{provider.url}?read_only=true").error
        assert error["command"].startswith("mcp-oauth login notes URL --client-id")

    def test_figma_has_a_list_of_names(self, home, provider):
        provider.faults["/register"] = Reply(403, "Forbidden")
        assert "only clients that it has approved" in home.refusal(provider)["message"]
        assert len(provider.seen("/register")) == 1

    def test_keycloak_registers_no_unknown_scope(self, home, provider):
        error = oauth_error("invalid_client_metadata", "scope must only contain known values")
        provider.faults["/register"] = lambda request: error if "scope" in request.json else None
        assert home.login(provider).json["scope"] == "read"
        assert [request.json.get("scope") for request in provider.seen("/register")] == [
            "read",
            None,
        ]

    def test_glean_needs_both_grants(self, home, provider):
        home.authorize("notes", provider.url)
        home.authorize("notes", provider.url, "--redirect-uri", "https://example.com/cb")
        native, web = (request.json for request in provider.seen("/register"))
        assert native["grant_types"] == ["authorization_code", "refresh_token"]
        assert (native["application_type"], web["application_type"]) == ("native", "web")

    @pytest.mark.parametrize("method", [None, "none"])
    def test_supabase_issues_a_secret_unasked_and_answers_201(self, home, provider, method):
        provider.registration_reply = {
            "client_secret": new_secret("secret"),
            "token_endpoint_auth_method": method,
        }
        provider.token_status = 201
        home.configure(url=provider.url, auth="oauth")
        assert "status 201" in home.login(provider).findings["hermes_refresh_risk"]["message"]
        assert home.read("client.json")["token_endpoint_auth_method"] == "client_secret_post"
        assert home.refreshes()

    @pytest.mark.parametrize("count", [1, 2, 3])
    def test_notion_takes_one_method_at_a_time(self, home, provider, count):
        offered = ["client_secret_basic", "client_secret_post", "none"][:count]
        provider.metadata["token_endpoint_auth_methods_supported"] = offered
        home.login(provider)
        assert home.read("client.json")["token_endpoint_auth_method"] == offered[-1]

    def test_supabase_purges_clients(self, home, provider):
        home.login(provider)
        del provider.clients["client0"]
        provider.add_client("placeholder")
        home.login(provider)
        assert home.read("client.json")["client_id"] == "client1"

    def test_zoom_refuses_the_redirect_uri(self, home, provider):
        provider.faults["/register"] = oauth_error("invalid_redirect_uri")
        assert "--redirect-uri" in home.refusal(provider)["remedy"]


class TestAuthorizeAndCallback:
    @pytest.mark.parametrize(
        ("challenge", "resource", "server", "scope", "prompt"),
        [
            ('Bearer scope="a b"', ["c"], ["d"], "a b", None),  # GitLab
            ("Bearer", ["c"], ["c", "d"], "c", None),
            ("Bearer", None, ["d"], None, None),
            ("Bearer", ["c"], ["offline_access"], "c offline_access", "consent"),  # Vercel
            ("Bearer", None, ["offline_access"], None, None),
        ],
    )
    def test_the_choice_of_scope(self, home, provider, challenge, resource, server, scope, prompt):
        provider.mcp.challenge = challenge
        provider.resource_metadata["scopes_supported"] = resource
        provider.metadata["scopes_supported"] = server
        link = home.authorize("notes", provider.url)
        assert (query_of(link).get("scope"), query_of(link).get("prompt")) == (scope, prompt)
        assert "+" not in link  # Slack and Telegram

    def test_auth0_ignores_the_resource(self, home, provider):
        provider.audience, provider.mcp.rejects_all = "https://tenant.example/userinfo", True
        result = home.login(provider, expect=5)
        assert result.ruling == ("SETUP_BROKEN", "foreign_audience")
        assert "--param audience=" in result.findings["foreign_audience"]["remedy"]

    def test_a_device_page_that_routes_by_its_fragment(self, home, provider):
        page = f"{provider.origin}/start/#/device?user_code=ABCD"
        provider.metadata["device_authorization_endpoint"] = f"{provider.origin}/device"
        answer = {"device_code": "made-up", "user_code": "ABCD", "verification_uri_complete": page}
        provider.faults["/device"] = Reply(200, answer)
        assert home.authorize("notes", provider.url, "--device") == page

    def test_a_provider_that_ignores_dpop(self, home, provider):
        assert "dpop_ignored" in home.login(provider, "--dpop").findings

    def test_a_param_cannot_undo_the_login(self, home, provider):
        assert home.json("authorize", "notes", provider.url, "--param", "state=1").code == 2

    def test_figma_promises_iss_and_omits_it(self, home, provider):
        provider.metadata["authorization_response_iss_parameter_supported"] = True
        callback = approve(home.authorize("notes", provider.url))
        error = home.json("exchange", callback).error
        assert (error["code"], error["needs_person"], error.get("command")) == (
            "iss_missing",
            True,
            None,
        )
        wrong = home.json(
            "exchange", f"{callback}&iss=https://other.example", "--allow-missing-iss"
        )
        assert wrong.error["code"] == "iss_mismatch"
        assert home.json("exchange", callback, "--allow-missing-iss").code == 0
        assert home.json("status").report["exceptions"] == {"allow_missing_iss": True}


class TestTokensAndRefresh:
    def test_github_answers_with_a_form(self, home, provider):
        provider.token_as_form = True
        home.login(provider)
        assert home.refreshes()
        assert home.read()["expires_in"] == 3600
        assert provider.seen("/token")[0].headers["Accept"] == "application/json"

    @pytest.mark.parametrize(
        ("reply", "stored"),
        [
            ({"expires_in": None}, {"expires_in": None, "expires_at": None}),
            ({"expires_in": "7200"}, {"expires_in": 7200}),
            ({"expires_in": "soon", "scope": 7}, {"expires_in": None, "scope": "read"}),
            ({"scope": ["a", "b"], "token_type": "user"}, {"scope": "a b", "token_type": "Bearer"}),
        ],
    )
    def test_salesforce_has_its_own_types(self, home, provider, reply, stored):
        home.login(provider)
        provider.token_reply = reply
        assert home.refreshes()
        assert {name: home.read().get(name) for name in stored} == stored

    @pytest.mark.parametrize("bot", [{}, {"access_token": "for-the-bot", "token_type": "bot"}])
    def test_slack_nests_the_users_token(self, home, provider, bot):
        provider.faults["/token"] = lambda request: Reply(
            200, {"ok": True, **bot, "authed_user": {"id": "U1", **provider.token(request).body}}
        )
        assert home.login(provider).ruling == ("TOKEN_OK", "accepted")
        assert home.refreshes()

    @pytest.mark.parametrize("client_id", ["1234567890123.9876543210980", "0123", "1_000"])
    def test_a_slack_client_id_that_yaml_takes_for_a_number(self, home, provider, client_id):
        provider.add_client(client_id, "none")
        entry = f"{{url: '{provider.url}', auth: oauth, oauth: {{client_id: {client_id}}}}}"
        home.config.write_text(before := f"mcp_servers:\n  notes: {entry}\n")
        assert "quotes" in home.login(provider).findings["config_needs_quotes"]["remedy"]
        assert (home.refreshes(), provider.refreshes[0]["client_id"]) == (True, client_id)
        home.run("connect", "notes", "--to", "hermes")
        assert query_of(home.authorize("notes"))["client_id"] == client_id
        home.run("disconnect", "notes")
        assert home.config.read_text() == before
        home.config.write_text(before.replace(client_id, f'"{client_id}"'))
        assert home.diagnose().findings == {}

    def test_no_refresh_token_names_param(self, home, provider):
        provider.issues_refresh_token = False
        assert "--param" in home.login(provider).findings["no_refresh_token"]["remedy"]

    def test_google_does_not_repeat_the_refresh_token(self, home, provider):
        provider.rotates = provider.repeats_refresh_token = False
        home.login(provider)
        before = home.read()
        assert home.refreshes()
        assert [home.read()[name] for name in ("refresh_token", "scope")] == [
            before["refresh_token"],
            "read",
        ]
        assert "erase" in home.diagnose().findings["hermes_refresh_risk"]["message"]

    def test_a_reply_with_only_a_refresh_token_is_saved(self, home, provider):
        home.login(provider)
        provider.token_reply = {"access_token": None}
        assert not home.refreshes()
        provider.token_reply = {}
        assert home.refreshes()
        assert provider.replays == 0

    @pytest.mark.parametrize("name", [b"Jos\xe9", b"a\tb", None])
    def test_a_reply_with_a_stray_byte_or_no_proper_end_is_saved(self, home, provider, name):
        def sloppy(request):
            body = json.dumps({**provider.token(request).body, "user": "NAME"}).encode()
            if name:
                return Reply(200, body.replace(b"NAME", name))
            return Reply(200, iter([body]), {"Content-Length": len(body) + 1})

        home.login(provider)
        provider.faults["/token"] = sloppy
        assert home.refreshes()
        assert home.read()["refresh_token"] == provider.grants[0].refresh_token

    def test_entra_needs_the_scope_again(self, home, provider):
        home.plant(provider)
        home.edit("meta.json", issuer="https://login.microsoftonline.com/tenant/v2.0")
        assert home.refreshes()
        assert provider.refreshes[0]["scope"] == "read"

    @pytest.mark.parametrize("rejection", [None, rpc_error(200, -32002, "Session expired")])
    def test_a_new_token_that_is_rejected_too(self, home, provider, rejection):
        home.login(provider)
        provider.mcp.rejects_all, provider.mcp.rejection = True, rejection
        del provider.requests[:]
        assert home.diagnose().ruling == ("SESSION_REVOKED", "new_token_rejected")
        assert (len(provider.refreshes), len(provider.seen("/mcp"))) == (1, 3)
        assert home.read()["refresh_token"] == provider.grants[0].refresh_token
