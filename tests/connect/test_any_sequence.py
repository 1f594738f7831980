"""Whatever is done in whatever order, nobody gains access by accident.

Each seed gives a sequence of commands and edits by hand. After each, every entry is started, and
what reaches the server is compared with what did before.
"""

import random
from urllib.parse import parse_qsl, urlsplit

import pytest

from tests.support.agents import CONFIGS, Reach, command_of, direct, offered, reach
from tests.support.home import approve

AGENTS = ("codex", "claude-code", "gemini")
NAMES = ("linear", "work")
TOOLS = ("echo", "create", "delete", "list")
STEPS = 30
OWN = "the agent's own login"
_EXCLUDES = {"codex": "disabled_tools", "gemini": "excludeTools"}


class Machine:
    def __init__(self, home, provider, seed):
        self.home, self.provider, self.random = home, provider, random.Random(seed)
        self.accounts = {}  # By the login's name.
        self.users_limits = {}  # By agent and entry: what no command may ever lift.
        self.set_aside_by = {}  # The login that each entry had when it was last disconnected.
        self.announced = {}  # The account for which a link of adopt's has named each entry.
        self.told, self._seen = [], {}
        # People go on with what they last touched, and so do most steps.
        self.last_login, self.last_agent = NAMES[0], AGENTS[0]
        provider.mcp.tools = [{"name": name, "inputSchema": {"type": "object"}} for name in TOOLS]
        for agent in AGENTS:
            for name in self.random.sample(NAMES, self.random.randrange(3)):
                self._add_direct(agent, name)
        self.login()

    def _add_direct(self, agent, name):
        pick = self.random.choice
        headers = pick([None, {"X-Read-Only": "true"}, {"X-Tenant": "t1x9z"}])
        excluded = (
            {_EXCLUDES[agent]: [pick(TOOLS[1:])]} if agent in _EXCLUDES and pick([0, 1]) else {}
        )
        url = self.provider.url + pick(["", "", "?read_only=true"])
        CONFIGS[agent].put(self.home, **{name: direct(agent, url, headers, **excluded)})
        self.users_limits[agent, name] = self._reach(CONFIGS[agent].entry(self.home, name))

    def entries(self):
        return {(a, name): e for a in AGENTS for name, e in CONFIGS[a].entries(self.home).items()}

    def look(self):
        return {place: self._reach(entry) for place, entry in self.entries().items()}

    def _reach(self, entry):
        if "command" in entry:
            files = (self.home.config, *sorted(self.home.path.glob("mcp-tokens/**/*.json")))
            state = str(entry), *(each.read_bytes() for each in files if each.exists())
            if state not in self._seen:
                self._seen[state] = reach(self.home, self.provider, entry)
            return self._seen[state]
        headers = entry.get("headers") or entry.get("http_headers") or {}
        query = dict(parse_qsl(urlsplit(entry.get("url") or entry["httpUrl"]).query))
        return Reach(OWN, offered(entry, TOOLS), {n.lower(): v for n, v in headers.items()}, query)

    def _run(self, *args):
        self.told.append(" ".join(args))
        result = self.home.json(*args)
        assert result.code in (0, 1, 4), result
        return result

    def _a_login(self):
        names = sorted(self.accounts) or NAMES
        self.last_login = self.random.choice(
            [*names, *[self.last_login] * 2 * (self.last_login in names)]
        )
        return self.last_login

    def _an_agent(self):
        self.last_agent = self.random.choice([*AGENTS, *[self.last_agent] * 4])
        return self.last_agent

    def _login_of(self, place):
        entry = self.entries().get(place, {})
        return command_of(entry)[2] if "command" in entry else None

    def _new_account(self):
        return f"account {len(self.provider.grants)}"

    # Each step gives the accounts that it was asked to give, by agent and entry.

    def login(self):
        name, account = self.random.choice([*NAMES, *sorted(self.accounts)]), self._new_account()
        self.told.append(f"login {name}")
        self.provider.person = {"sub": account}
        known = [] if name in self.accounts else [self.provider.url]
        self.home.run("exchange", approve(self.home.authorize(name, *known)))
        self.accounts[name] = account
        return {
            p: account
            for p, e in self.entries().items()
            if "command" in e and command_of(e)[2] == name
        }

    def connect(self):
        pick, name = self.random.choice, self._a_login()
        to, entry = pick([*[self._an_agent()] * 4, "all"]), pick([None, None, *NAMES])
        options = pick([[], [], ["--portable"], ["--exclude-tool", pick(TOOLS[1:])]])
        logins = {place: self._login_of(place) for place in self.entries()}
        result = self._run(
            "connect", name, "--to", to, *options, *(["--entry", entry] if entry else [])
        )
        granted = {}
        for row in result.json.get("agents", ()):
            if row["entry"] and not any(each["severity"] == "error" for each in row["findings"]):
                place = row["agent"], row["entry"]
                assert to in ("all", row["agent"])
                is_free = logins.get(place) not in self.accounts and row["entry"] == name
                assert row["entry"] == entry if entry else is_free or logins.get(place) == name
                granted[place] = self.accounts.get(name)
                if place not in logins and self.set_aside_by.get(place) != name:
                    self.users_limits.pop(place, None)  # Those were given to another login's entry.
                withheld = {*self._holders_excluded(name), *options[1:]}
                found = self._reach(self.entries()[place])
                assert found is None or found.tools.isdisjoint(withheld)
        return granted

    def disconnect(self):
        self.set_aside_by |= {place: self._login_of(place) for place in self.entries()}
        self._run(
            "disconnect",
            self._a_login(),
            *self.random.choice([[], ["--from", self._an_agent()]]),
        )
        return dict.fromkeys(self.entries(), OWN)

    def adopt(self):
        granted, before = {}, self.entries()
        for server in self._run("adopt").json["servers"]:
            if link := server.get("authorize_url"):
                self.provider.person = {"sub": (account := self._new_account())}
                self.home.run("exchange", approve(link))
                self.accounts[server["name"]] = account
                announced = [row for row in server["agents"] if not row["findings"]]
                self.announced |= {(row["agent"], row["entry"]): account for row in announced}
                granted |= {
                    p: account
                    for p, e in before.items()
                    if "command" in e and command_of(e)[2] == server["name"]
                }
        self._run("adopt")
        assert self.entries().keys() == before.keys()
        return self.announced | granted

    def logout(self):
        self._run("logout", self._a_login())
        return {}

    def rename(self):
        old, new = self._a_login(), self.random.choice([*NAMES, "tracker"])
        if (
            old != new
            and "error" not in self._run("rename", old, new).json
            and old in self.accounts
        ):
            self.accounts[new] = self.accounts.pop(old)
        return {}

    def remove(self):
        name, before = self._a_login(), self.entries()
        if self._run("remove", name).json.get("removed"):
            self.accounts.pop(name, None)
        for place in before.keys() - self.entries().keys():
            self.users_limits.pop(place, None)
        return dict.fromkeys(self.entries(), OWN)

    def edit_an_entry(self):
        ours = sorted(place for place, entry in self.entries().items() if "command" in entry)
        if ours:
            (agent, name), tool = self.random.choice(ours), self.random.choice(TOOLS[1:])
            self.last_agent, self.last_login = agent, self._login_of((agent, name))
            entry, is_header = self.entries()[agent, name], self.random.choice([True, False])
            options = ["--header", "X-By-Hand: yes"] if is_header else ["--exclude-tool", tool]
            CONFIGS[agent].put(self.home, **{name: {**entry, "args": [*entry["args"], *options]}})
            self.told.append(f"edit {agent} {name} {options}")
            limits = self.users_limits.get((agent, name), Reach(OWN, set(TOOLS), {}, {}))
            more = (
                {"headers": {**limits.headers, "x-by-hand": "yes"}}
                if is_header
                else {"tools": limits.tools - {tool}}
            )
            self.users_limits[agent, name] = limits._replace(**more)
        return {}

    def edit_the_holder(self):
        if (name := self._a_login()) in self.accounts:
            excluded = [*self._holders_excluded(name), self.random.choice(TOOLS[1:])]
            self.home.configure(name, tools={"exclude": excluded})
            self.told.append(f"holder {name} {excluded}")
        return {}

    def _holders_excluded(self, name):
        return self.home.servers.get(name, {}).get("tools", {}).get("exclude", [])


def is_within(found, limits):
    has_rest = (
        limits.headers.items() <= found.headers.items()
        and limits.query.items() <= found.query.items()
    )
    return found.tools <= limits.tools and has_rest


@pytest.mark.parametrize("seed", range(8))
def test_each_step_gives_only_what_it_was_asked_to(home, provider, seed):
    home.without_hermes()
    machine = Machine(home, provider, seed)
    steps = [machine.connect] * 7 + [machine.disconnect, machine.edit_an_entry] * 3
    steps += [
        machine.login,
        machine.adopt,
        machine.logout,
        machine.rename,
        machine.remove,
        machine.edit_the_holder,
    ]
    before = machine.look()
    for step in machine.random.choices(steps, k=STEPS):
        granted, after = step(), machine.look()
        for place, found in after.items():
            if found is None:
                continue
            had, story = before.get(place), "\n".join([str(place), *machine.told])
            assert found.account in (had and had.account, granted.get(place)), story
            assert is_within(found, machine.users_limits.get(place, found)), story
            # An entry that leaves a login leaves its holder's limits behind.
            is_same_account = had and had.account == found.account
            assert not is_same_account or is_within(found, had), story
        before = after
