"""The pure rules, from evidence to a reason, with no process and no server."""

import pytest

from mcp_oauth_tools.codes import Failure, Reason, Trait
from mcp_oauth_tools.credential.evidence import Evidence, Mode, OnDisk, Purpose, Renewal
from mcp_oauth_tools.credential.rules import rule
from mcp_oauth_tools.errors import McpOAuthError
from mcp_oauth_tools.home.entry import Entry
from mcp_oauth_tools.home.server import Key, Nothing, OAuth
from mcp_oauth_tools.mcp.outcome import Probe
from mcp_oauth_tools.models import Tokens
from mcp_oauth_tools.store.health import Event
from mcp_oauth_tools.store.journal import Journal
from mcp_oauth_tools.store.login import Login

NOW = 1_000_000
FRESH = Tokens(access_token="a", refresh_token="r", expires_at=NOW + 60)
EXPIRED = FRESH.but(expires_at=NOW - 60)


def error(code):
    return McpOAuthError(code, "It failed.", "Mend it.")


def failed(code):
    return Renewal(error=error(code))


ACCEPTED, REJECTED = Probe(status=200), Probe(error(Failure.REJECTED), status=401)
OUTAGE, RENEWED = Probe(error(Reason.SERVER_ERROR), status=503), Renewal(FRESH)


def reason(tokens=FRESH, sign_in=None, journal=None, purpose=Purpose.ASKED, **seen):
    disk = OnDisk(NOW, sign_in or OAuth(), Login(tokens), journal or Journal())
    return rule(Evidence(disk, disk.login, **seen), Mode(purpose)).reason


@pytest.mark.parametrize(
    ("tokens", "stored", "anonymous", "expected"),
    [
        (FRESH, ACCEPTED, REJECTED, "accepted"),
        (FRESH, ACCEPTED, ACCEPTED, "unproven"),
        (FRESH, REJECTED, None, "refresh_skipped"),
        (FRESH, OUTAGE, None, "server_error"),
        (FRESH, Probe(error(Reason.INSUFFICIENT_SCOPE)), None, "insufficient_scope"),
        (FRESH, Probe(error(Failure.NOT_MCP)), None, "wrong_url"),
        (EXPIRED, ACCEPTED, REJECTED, "accepted"),
        (EXPIRED, ACCEPTED, ACCEPTED, "refresh_skipped"),
        (None, None, None, "no_token"),
    ],
)
def test_without_a_refresh(tokens, stored, anonymous, expected):
    assert reason(tokens, stored=stored, anonymous=anonymous) == expected


@pytest.mark.parametrize(
    ("tokens", "stored", "renewal", "renewed", "expected"),
    [
        (FRESH, REJECTED, RENEWED, ACCEPTED, "token_rejected"),
        (EXPIRED, OUTAGE, RENEWED, ACCEPTED, "token_expired"),
        (FRESH, None, RENEWED, ACCEPTED, "token_expiring"),
        (EXPIRED, REJECTED, Renewal(FRESH, adopted=True), ACCEPTED, "refreshed_elsewhere"),
        (FRESH, REJECTED, RENEWED, REJECTED, "new_token_rejected"),
        (FRESH, REJECTED, RENEWED, OUTAGE, "server_error"),
        (FRESH, REJECTED, failed(Reason.GRANT_REFUSED), None, "grant_refused"),
        (FRESH, ACCEPTED, failed(Reason.GRANT_REFUSED), None, "grant_refused"),
        (FRESH, ACCEPTED, failed(Reason.TIMEOUT), None, "accepted"),
        (EXPIRED, ACCEPTED, failed(Reason.TIMEOUT), None, "timeout"),
        (FRESH, ACCEPTED, failed(Reason.LOGIN_COPIED), None, "accepted"),
        (FRESH, REJECTED, failed(Reason.LOGIN_COPIED), None, "login_copied"),
        (FRESH, REJECTED, failed(Reason.REFUSAL_REPEATS), None, "refusal_repeats"),
        (FRESH, OUTAGE, failed(Reason.REFUSAL_REPEATS), None, "provider_refused"),
        (EXPIRED, Probe(error(Reason.WRONG_URL)), failed(Reason.INVALID_TARGET), None, "wrong_url"),
    ],
)
def test_after_a_refresh(tokens, stored, renewal, renewed, expected):
    assert reason(tokens, stored=stored, renewal=renewal, renewed=renewed) == expected


@pytest.mark.parametrize(
    ("sign_in", "stored", "expected"),
    [
        (Key(Entry()), ACCEPTED, "key_accepted"),
        (Key(Entry()), REJECTED, "key_rejected"),
        (Key(Entry()), OUTAGE, "server_error"),
        (Nothing(Entry()), ACCEPTED, "no_login_needed"),
        (Nothing(Entry()), REJECTED, "no_token"),
        (Nothing(Entry()), OUTAGE, "server_error"),
    ],
)
def test_without_oauth(sign_in, stored, expected):
    assert reason(None, sign_in, stored=stored) == expected


def test_the_same_evidence_means_more_just_after_a_login():
    assert reason(stored=REJECTED) == "refresh_skipped"
    assert reason(stored=REJECTED, purpose=Purpose.NEW_LOGIN) == "rejected_after_login"


def test_a_login_that_never_worked_was_not_revoked():
    first = Event(at=2, kind="verdict", verdict="SETUP_BROKEN", reason="rejected_after_login")
    journal = Journal(events=(Event(at=1, kind="login"), first))
    seen = {"stored": REJECTED, "renewal": RENEWED, "renewed": REJECTED}
    assert reason(journal=journal, **seen) == "rejected_after_login"
    assert reason(journal=journal.but(last_success_at=3), **seen) == "new_token_rejected"


def test_an_obstacle_and_a_new_issuer_come_before_all_else():
    seen = {"stored": REJECTED, "renewal": failed(Reason.GRANT_REFUSED), "published_issuer": "i"}
    assert reason(**seen) == "issuer_changed"
    assert reason(**seen, obstacle=error(Reason.LOCK_TIMEOUT)) == "lock_timeout"


@pytest.mark.parametrize("code", [each for each in Reason if each.has(Trait.OUTAGE)])
def test_no_outage_at_any_step_ends_a_login(code):
    down = Probe(error(code))
    for seen in (
        {"stored": down},
        {"stored": REJECTED, "renewal": failed(code)},
        {"stored": REJECTED, "renewal": RENEWED, "renewed": down},
    ):
        assert reason(**seen).verdict == "INCONCLUSIVE"


def test_a_failure_is_laid_at_the_providers_door_only_if_it_came_from_there():
    assert reason(stored=REJECTED, renewal=failed(Failure.ACCESS_DENIED)) == "provider_refused"
    assert reason(obstacle=error(Failure.KEY_MALFORMED)) == "internal_error"
