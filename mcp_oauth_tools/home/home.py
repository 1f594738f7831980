"""The interface to whatever holds logins: a Hermes profile, or a home of our own."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from ..errors import Finding, McpOAuthError
from ..files.folder import File, Folder
from ..mcp.outcome import Dialect
from ..redact import Redactor
from ..store.home_dir import HomeDir
from ..store.journal import Journal
from ..store.login import Login, Part
from ..store.options import LoginOptions
from ..store.records import Plan
from ..store.store import stem_of
from .entry import Entry

if TYPE_CHECKING:
    from .additions import ChatScheduler, Plugin


class Wording(NamedTuple):
    """How our messages speak of an agent."""

    name: str
    process: str  # What runs it, as in "restart the ...".
    config: str  # The file that holds its entries.
    home_variable: str
    key_file: str  # The file that holds its API keys.


class Situation(NamedTuple):
    """What an agent needs to know of a check, to say whether it can use the login."""

    name: str
    entry: Entry | None
    login: Login
    journal: Journal
    redactor: Redactor
    now: float
    uses_key: bool = False
    url: str | None = None
    dialect: Dialect | None = None  # The one that the server speaks.
    resource: str | None = None  # The one that the token is for.
    is_keepalive: bool = False
    pass_interval: float | None = None
    is_shared: bool = False  # Another agent uses the login, through the proxy.


class Route(NamedTuple):
    """The best way to log in here."""

    name: str
    advice: str
    dashboard_running: bool = False
    dashboard_url: str | None = None


class Home(ABC):
    """The agent whose home holds the logins. It reads its config once, when first asked."""

    words: ClassVar[Wording]

    def __init__(
        self, home: HomeDir, given_environ: Mapping[str, str], serving: str | None = None
    ) -> None:
        """`serving` is the agent that started this proxy, whose own settings then apply."""
        self.home = home
        self.given_environ = given_environ
        self.serving = serving

    def reloaded(self) -> Self:
        return type(self)(self.home, self.given_environ, self.serving)

    @property
    @abstractmethod
    def id(self) -> str | None:
        """Its name for `connect`. None where it uses no login itself."""

    @property
    @abstractmethod
    def skills(self) -> Folder:
        """Where a skill goes by default."""

    @property
    def version(self) -> str | None:
        return None

    @property
    def plugin(self) -> "Plugin | None":
        """None where it has no chat."""
        return None

    @cached_property
    def cron(self) -> "ChatScheduler | None":
        return None

    @abstractmethod
    def make_home(self) -> None: ...

    @cached_property
    def names_by_stem(self) -> dict[str, list[str]]:
        """Two of its names can map to one token file."""
        by_stem: dict[str, list[str]] = {}
        for name in self.names:
            by_stem.setdefault(stem_of(name), []).append(name)
        return by_stem

    # Its config.

    @property
    @abstractmethod
    def environ(self) -> Mapping[str, str]:
        """The variables that it runs with: the given ones, and those of its own files."""

    @property
    @abstractmethod
    def config_error(self) -> McpOAuthError | None:
        """Why its config cannot be read. That must not stand between anyone and a login."""

    @property
    @abstractmethod
    def config_stamp(self) -> object:
        """Changes whenever its config does. It is of the disk now, and cheap to ask for."""

    @property
    @abstractmethod
    def names(self) -> Collection[str]:
        """The names of its entries, in its config's order."""

    @abstractmethod
    def entry(self, name: str) -> Entry | None: ...

    @abstractmethod
    def has_misplaced(self, name: str) -> bool:
        """Whether the config has an entry in a wrong place, for a name that has none."""

    @abstractmethod
    def written(self, name: str) -> Mapping[str, Any]:
        """The entry as config.yaml would have it, with its variables unexpanded."""

    @abstractmethod
    def variables_for(self, name: str) -> Sequence[str]:
        """The variables without which the entry reads differently."""

    @abstractmethod
    def supplies(self, variable: str) -> bool:
        """Whether its own files define the variable."""

    @abstractmethod
    def may_be_from_vault(self, variable: str) -> bool:
        """Then its value is meant never to be on the disk."""

    @abstractmethod
    def login_options(self, name: str) -> LoginOptions:
        """The options that the entry sets for a login."""

    @abstractmethod
    def require_set(self, *values: object) -> None:
        """Raise if any of these values of an entry refers to a variable that is unset here."""

    @abstractmethod
    def hides(self, *values: object) -> bool:
        """Whether these values lack only variables that it may have, as from a vault."""

    @abstractmethod
    def require_client(self, entry: Entry, client_id: str, secret: str | None) -> None:
        """Raise if the agent would use the entry's own client in place of this one."""

    def require_unreserved(self, name: str) -> None:
        """Raise if the agent has something of its own by this name."""
        return

    # Our edits. A config that cannot be edited never costs a credential: it becomes a finding.

    @abstractmethod
    def use_login(self, plan: Plan, situation: Situation) -> list[Finding]:
        """Make the entry use this OAuth login."""

    @abstractmethod
    def use_key(
        self, name: str, url: str, variable: str, dialect: Dialect | None, redactor: Redactor
    ) -> list[Finding]:
        """Make the entry send the key that is in this variable."""

    @abstractmethod
    def variable_for_key(self, name: str, earlier: str | None) -> str:
        """One that holds nothing but this server's earlier key, and that nothing else uses."""

    @abstractmethod
    def store_key(self, variable: str, key: str) -> None:
        """Keep an API key where the agent reads it."""

    @abstractmethod
    def is_used_beyond(self, name: str, variable: str) -> bool:
        """Whether anything in its config but this server's entry refers to the variable."""

    @abstractmethod
    def unused_keys(self, name: str) -> list[str]:
        """The variables that are named for this server's key, and that nothing refers to."""

    @abstractmethod
    def drop_entry(self, name: str) -> None: ...

    @abstractmethod
    def rename_entry(self, name: str, new_name: str) -> None: ...

    @abstractmethod
    def drop_key(self, variable: str) -> None: ...

    # Its other homes.

    @abstractmethod
    def profiles(self) -> Sequence["Home"]:
        """Each one that a command could have meant in place of this."""

    @property
    @abstractmethod
    def neighbours(self) -> Sequence[HomeDir]:
        """The homes in which a copy of one of its logins may be."""

    # Its findings and advice.

    @abstractmethod
    def objection(self, part: Part, file: File) -> str | None:
        """Why it would ignore or misread one of a login's files."""

    @abstractmethod
    def findings(self, situation: Situation) -> Iterator[Finding]:
        """What keeps it from using or renewing the login."""

    @abstractmethod
    def findings_of_replacing(self, old: Login, plan: Plan) -> list[Finding]:
        """What follows for it when a new login replaces this one."""

    @property
    @abstractmethod
    def how_to_reload(self) -> str:
        """A sentence: how the person has the running agent read its config again."""

    @property
    @abstractmethod
    def how_to_restart(self) -> str: ...

    @abstractmethod
    def how_to_pick_up(self, findings: Sequence[Finding], is_new: bool) -> str:
        """What the person does so that the running agent uses a good login.

        `is_new` is whether the agent has been without it until now.
        """

    @property
    def takes_lock(self) -> bool:
        """Whether it is known to refresh under the login's lock."""
        return False

    @abstractmethod
    def may_be_refreshing(self, entry: Entry) -> bool:
        """Whether it may be refreshing this entry's expired token now, without the lock."""

    @property
    def is_in_chat(self) -> bool:
        """Whether it runs this command for a person in a chat, who may be anywhere."""
        return False

    @abstractmethod
    def route(self, is_remote: bool, has_ssh_terminal: bool) -> Route: ...
