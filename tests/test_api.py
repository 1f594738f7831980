"""The Python API, called in this process."""

import ast
import inspect
import pkgutil
import typing
from concurrent.futures import ThreadPoolExecutor

import pytest

import mcp_oauth_tools as api
from tests.support.home import Home, approve
from tests.support.manual import code_words, rows_under, text_of

pytestmark = pytest.mark.usefixtures("in_process")


def raised_by(call, *args, **options):
    with pytest.raises(api.McpOAuthError) as raised:
        call(*args, **options)
    return raised.value


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"scopes": "read"}, "no option scopes"),
        ({"scope": ["read"]}, "option scope has a wrong value"),
        ({"auth_method": "sesame"}, "client_secret_basic"),
        ({"client_secret": "sesame"}, "no option client_secret"),
    ],
)
def test_a_wrong_option_is_our_error_and_shows_no_value(given, words):
    error = raised_by(api.Options, **given)
    assert (error.code, words in error.message, "sesame" in str(error)) == ("usage", True, False)


def test_a_device_login_is_finished(provider):
    provider.metadata["device_authorization_endpoint"] = f"{provider.origin}/device"
    provider.device_answers = ["authorization_pending"] * 2
    assert api.begin_login("notes", provider.url, options=api.Options(device=True)).user_code
    assert raised_by(api.finish_device_login, "notes").code == "authorization_pending"
    assert api.finish_device_login("notes", wait=True).verdict is api.Verdict.TOKEN_OK


def test_a_login_from_start_to_logout(home, provider):
    api.finish_login(approve(api.begin_login("notes", provider.url).authorize_url))
    (row,) = api.status().servers
    assert (row.name, row.verdict, row.history) == ("notes", "TOKEN_OK", [])
    assert api.status("notes").servers[0].history[0].kind == "login"
    home.expire(after=60)
    assert [report.reason for report in api.keepalive().servers] == ["token_expiring"]
    assert (api.logout("notes").revoked, provider.grants[0].is_revoked) == (True, True)
    assert (api.status().exit_code, home.secrets_on_disk()) == (4, [])


@pytest.mark.usefixtures("logged_in")
def test_a_change_is_heard_once_and_not_lost_to_a_failing_listener(provider):
    provider.revoke_grants()
    with pytest.raises(ZeroDivisionError):
        api.keepalive(on_change=lambda _: 1 / 0)
    heard = []
    passes = [api.keepalive("notes", on_change=heard.append) for _ in range(2)]
    assert [each.changes for each in passes] == [heard, []]
    assert api.finish_login(approve(heard[0].authorize_url)).verdict == "TOKEN_OK"


@pytest.mark.usefixtures("logged_in")
def test_a_borrowed_login_is_what_the_command_says_it_is(home):
    borrower = home.profile("work")
    borrower.config.write_text(home.run("proxy", "notes", "--print-config", "hermes").out)
    assert api.diagnose("notes", profile="work").agents == borrower.diagnose().report["agents"]
    assert api.status("notes", profile="work").servers[0].profile == "default"
    told = borrower.json("keepalive", "notes").error
    for call in (api.keepalive, lambda *a, **k: api.LoginAuth(*a, **k).url):
        error = raised_by(call, "notes", profile="work")
        assert (error.code, error.command) == (told["code"], told["command"])


def test_two_homes_at_once_each_with_its_own_environment(tmp_path, make_provider):
    tenants = {name: (Home(tmp_path / name / ".hermes"), make_provider()) for name in ("a", "b")}
    for home, provider in tenants.values():
        home.plant(provider, expires_at=1)
        home.configure(headers={"X-Tenant": "${TENANT}", "X-Site": "${SITE}"})
        (home.path / ".env").write_text("SITE=site-${TENANT}\n")

    def check(name):
        environ = {"HOME": str(tmp_path / name), "TENANT": name}
        return api.diagnose("notes", write=True, environ=environ).verdict

    with ThreadPoolExecutor() as pool:
        assert list(pool.map(check, tenants)) == ["REFRESH_FIXED"] * 2
    for name, (_, provider) in tenants.items():
        sent = {
            (each.headers["X-Tenant"], each.headers["X-Site"]) for each in provider.seen("/token")
        }
        assert sent == {(name, f"site-{name}")}


def test_no_public_name_is_also_a_module():
    """Importing the module would put it in the function's place."""
    assert {module.name for module in pkgutil.iter_modules(api.__path__)} & {*api.__all__} == set()


def public_classes():
    found, waiting = set(), [getattr(api, name) for name in api.__all__]
    while waiting:
        each = waiting.pop()
        waiting += typing.get_args(each)
        if inspect.isclass(each) and each.__module__.startswith(api.__name__) and each not in found:
            found.add(each)
            hints = inspect.get_annotations(each)
            waiting += [hint for name, hint in hints.items() if not name.startswith("_")]
            if each is api.Options:
                waiting += each.__bases__
    return sorted(found, key=repr)


@pytest.mark.parametrize("public", public_classes(), ids=lambda each: each.__name__)
def test_each_public_class_and_field_is_documented(public):
    (definition,) = ast.parse(inspect.getsource(public)).body
    assert ast.get_docstring(definition)
    for line, following in zip(definition.body, [*definition.body[1:], None], strict=True):
        if isinstance(line, ast.AnnAssign) and not line.target.id.startswith("_"):
            assert isinstance(following, ast.Expr), line.target.id


def test_the_manual_has_each_name_and_the_results_have_the_fields_of_the_json():
    manual = text_of("docs/python-api.md")
    assert [name for name in api.__all__ if f"`{name}" not in manual] == ["__version__"]
    fields = {
        row[0].strip("`"): code_words(row[1]) for row in rows_under("references/json.md", "Output")
    }
    results = {"status": api.Overview, "keepalive": api.Pass, "logout": api.LoggedOut}
    for command, result in results.items():
        assert [name for name in inspect.get_annotations(result) if name[0] != "_"] == fields[
            command
        ]
