"""A month of keepalive over 20 servers in 3 profiles, on a clock that we turn by hand."""

import random
from collections import Counter

import pytest

import mcp_oauth_tools as api
from mcp_oauth_tools import clock
from mcp_oauth_tools.clock import DAY, HOUR
from mcp_oauth_tools.hermes.home import every_profile
from mcp_oauth_tools.operations.announce import announce
from mcp_oauth_tools.operations.gateway import Gateway
from mcp_oauth_tools.operations.keepalive import keep_alive
from mcp_oauth_tools.operations.selection import select
from tests.support.home import approve
from tests.support.replies import Reply

PROFILES = ("default", "work", "family")
PASS_EVERY = 4 * HOUR
REVOKERS = ("s0", "s7", "s14")
TROUBLES = (Reply(503), Reply(429, headers={"Retry-After": str(6 * HOUR)}))


@pytest.mark.usefixtures("in_process")
def test_a_month(home, make_provider, monkeypatch):
    now = start = clock.now()
    monkeypatch.setattr(clock, "now", lambda: now)
    monkeypatch.setattr(clock, "sleep", lambda _: None)
    chance, providers, changes = random.Random(2026), {}, []
    for number in range(20):
        name, profile = f"s{number}", PROFILES[number % 3]
        home.profile(PROFILES[1]), home.profile(PROFILES[2])
        rotates = number % 4 != 3
        providers[name] = make_provider(
            now=lambda: now, token_life=DAY, rotates=rotates, repeats_refresh_token=rotates
        )
        started = api.begin_login(name, providers[name].url, profile=profile)
        api.finish_login(approve(started.authorize_url))

    def one_pass():
        servers, _ = select([Gateway(each) for each in every_profile()], [])
        upkeeps = [keep_alive(server, within=12 * HOUR) for server in servers]
        for upkeep in upkeeps:
            announce(upkeep, "hook", changes.append)
        return upkeeps

    revocations, to_answer, quiet_until = Counter(), {}, {}
    for tick in range(1, 30 * DAY // PASS_EVERY + 1):
        now = start + tick * PASS_EVERY
        for name, provider in providers.items():
            del provider.requests[:]
            if chance.random() < (0.5 if provider.faults else 0.02) and name not in REVOKERS:
                trouble = {chance.choice(["/mcp", "/token"]): chance.choice(TROUBLES)}
                provider.faults = {} if provider.faults else trouble
            if name in REVOKERS and tick * PASS_EVERY % (7 * DAY) == 0:
                provider.revoke_grants()
                revocations[name] += 1
        heard = len(changes)

        one_pass()

        for name, provider in providers.items():
            assert not (provider.requests and now < quiet_until.get(name, 0)), "Retry-After"
            if any(provider.faults.get(r.path) is TROUBLES[1] for r in provider.requests):
                quiet_until[name] = now + 6 * HOUR
        if link := to_answer.pop(tick, None):  # The person answers two passes later.
            for each in link:
                api.finish_login(approve(each))
        to_answer[tick + 2] = [c.authorize_url for c in changes[heard:] if c.authorize_url]

    for provider in providers.values():
        provider.faults = {}
    now += 7 * HOUR
    final = {upkeep.report.name: upkeep.report for upkeep in one_pass()}

    assert len(final) == 20
    assert {report.exit_code for report in final.values()} == {0}
    assert sum(provider.replays for provider in providers.values()) == 0
    assert {
        name: len(each.grants) - 1 for name, each in providers.items() if len(each.grants) > 1
    } == revocations
    assert Counter(c.name for c in changes if c.verdict == "REFRESH_DEAD") == revocations
    assert revocations == dict.fromkeys(REVOKERS, 4)
    assert {c.verdict for c in changes} == {"REFRESH_DEAD", "INCONCLUSIVE", "TOKEN_OK"}
    assert quiet_until
    for name, report in final.items():
        patterns = [f.message for f in report.findings if f.code == "keeps_revoking"]
        weekly = "The provider keeps revoking this login: 4 times, about every 7 days."
        assert patterns == [weekly] * (name in REVOKERS)
