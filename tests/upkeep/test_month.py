"""A month of keepalive over 20 servers in 3 profiles, on a clock that the test turns."""

import random
from collections import Counter

from mcp_oauth_tools.clock import DAY, HOUR
from tests.support import injected
from tests.support.home import approve
from tests.support.replies import Reply, hang_up, oauth_error

PROFILES = ("default", "work", "family")
PASS_EVERY = 8 * HOUR
REVOKERS = ("s0", "s7", "s14")
UNAVAILABLE, BUSY = Reply(503), Reply(429, headers={"Retry-After": str(12 * HOUR)})
REFUSAL = oauth_error("invalid_grant", "Not now")
TROUBLES = [(path, reply) for path in ("/mcp", "/token") for reply in (UNAVAILABLE, BUSY)]
TROUBLES += [("/token", REFUSAL), ("/mcp", Reply(401))]


def test_a_month(home, make_provider, clock):
    chance, providers, changes = random.Random(2026), {}, []
    home.inject(injected.assign, "credential.fleet", _MOST_THREADS=2)  # More only contend.
    home.profile(PROFILES[1]), home.profile(PROFILES[2])
    for number in range(20):
        name, rotates = f"s{number}", number % 4 != 3
        providers[name] = make_provider(
            now=clock.now,
            token_life=2 * DAY,
            rotates=rotates,
            repeats_refresh_token=rotates,
            grace=30,
        )
        home.login(providers[name], "--profile", PROFILES[number % 3], name=name)

    cloned = set(home.servers)

    def one_pass():
        output = home.json("keepalive", "--all-profiles", "--within", "1d", "--only-changes").json
        changes.extend(output["changes"])
        return output["servers"]

    revocations, to_answer, quiet_until, met = Counter(), {}, {}, Counter()
    for tick in range(1, 30 * DAY // PASS_EVERY + 1):
        clock.skip(PASS_EVERY)
        for name, provider in providers.items():
            del provider.requests[:]
            if name in REVOKERS:
                if tick * PASS_EVERY % (7 * DAY) == 0:
                    provider.revoke_grants()
                    revocations[name] += 1
            elif provider.faults:
                provider.faults = {} if chance.random() < 0.5 else provider.faults
            elif chance.random() < 0.08:
                provider.faults = dict([chance.choice(TROUBLES)])
            elif chance.random() < 0.02:
                provider.lose_replies(1, hang_up)
        if tick == 15:  # A week later the person sees to it.
            clone = home.clone()
        if tick == 36:
            for name in cloned:
                assert not clone.json("logout", name).json["revoked"]
            clone.config.unlink()
        heard = len(changes)

        one_pass()

        for name, provider in providers.items():
            assert not (provider.requests and clock.now() < quiet_until.get(name, 0)), "Retry-After"
            faults = [provider.faults.get(request.path) for request in provider.requests]
            has_copy = name in cloned and 14 <= tick < 36  # With a schedule of its own.
            if BUSY in faults and not has_copy:
                quiet_until[name] = clock.now() + 11 * HOUR
            met["refusal"] += REFUSAL in faults
            met["lost reply"] += sum(map(callable, faults)) == 2
        for link in to_answer.pop(tick, ()):  # The person answers after the next pass.
            assert home.json("exchange", approve(link)).code == 0
        if tick == 15:
            told = {each["name"] for each in changes[heard:] if each["reason"] == "login_copied"}
            assert told == cloned
        changes[heard:] = [each for each in changes[heard:] if each["profile"] != "clone"]
        news = [each for each in changes[heard:] if each["name"] in REVOKERS]
        to_answer[tick + 1] = [each["authorize_url"] for each in news if each["authorize_url"]]

    for provider in providers.values():
        provider.faults = {}
    clock.skip(DAY)
    final = {report["name"]: report for report in one_pass()}

    assert len(final) == 20
    assert {report["verdict"] for report in final.values()} <= {"TOKEN_OK", "REFRESH_FIXED"}
    assert sum(provider.replays for provider in providers.values()) == 0
    assert {
        name: len(each.grants) - 1 for name, each in providers.items() if len(each.grants) > 1
    } == revocations
    deaths = Counter(each["name"] for each in changes if each["verdict"] == "REFRESH_DEAD")
    assert {name: deaths[name] for name in REVOKERS} == revocations == dict.fromkeys(REVOKERS, 4)
    assert {each["verdict"] for each in changes} == {
        "REFRESH_DEAD",
        "SESSION_REVOKED",
        "INCONCLUSIVE",
        "TOKEN_OK",
    }
    assert min(len(quiet_until), met["refusal"], met["lost reply"]) > 2
    for name, report in final.items():
        patterns = [f["message"] for f in report["findings"] if f["code"] == "keeps_revoking"]
        weekly = "The provider keeps revoking this login: 4 times, about every 7 days."
        assert patterns == [weekly] * (name in REVOKERS)
