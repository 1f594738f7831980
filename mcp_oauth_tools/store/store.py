"""The files of one server's login. Every method that writes expects the caller to hold `locked`."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property

from .. import urls
from ..errors import McpOAuthError
from ..files.folder import File, Folder, stamp_of
from ..files.record import FORMAT, SIZE_LIMIT, RecordFile, encode
from ..files.transaction import Transaction
from ..models import Client, Metadata, Tokens, parse_json
from ..redact import Redactor
from .catalog import CatalogFile
from .connections import ConnectionsFile
from .home_dir import HomeDir
from .journal import Journal
from .login import Flaw, Login, Part, access_flaws, read_tokens
from .pending import PendingFile
from .records import Binding, Spare
from .replaced import Replaced, ReplacedFile
from .secret_file import AGENTS_SUFFIX, PENDING_SUFFIX, SecretFile, names_to_move

BINDING_SUFFIX = ".login.json"
_REPLACED_SUFFIX = ".replaced.json"
_SPARE_SUFFIX = ".spare.json"
# Our files that outlive `hermes mcp remove`, and may hold a credential.
RECORD_SUFFIXES = (BINDING_SUFFIX, _SPARE_SUFFIX, _REPLACED_SUFFIX)
DEFAULT_REDIRECT_URI = "http://127.0.0.1:8765/callback"

_SUFFIXES: dict[Part, str] = {"tokens": ".json", "client": ".client.json", "metadata": ".meta.json"}


Files = dict[tuple[Folder, str], bytes | None]  # None removes one.


class Store:
    def __init__(
        self,
        home: HomeDir,
        name: str,
        patience: float = 60,
        redactor: Redactor | None = None,
        objection: Callable[[Part, File], str | None] = lambda *_: None,
    ) -> None:
        # `redactor` learns each secret that is read. `objection` is the agent's, to a file.
        self._objection = objection
        self._redactor = redactor or Redactor()
        self.home = home
        self.stem = stem_of(name)
        self.journal = RecordFile(
            Journal, home.state, f"{self.stem}.history.json", f"{self.stem}.lock"
        )
        self.patience = patience
        self._lock = f"{self.stem}.json.refresh.lock"
        self._binding = SecretFile(home, self.stem + BINDING_SUFFIX, Binding, self._of_client_file)
        self._spare = SecretFile(home, self.stem + _SPARE_SUFFIX, Spare, _later_spare)
        # Hermes' copy of a client that it gave up on, secret included.
        self._backup = f"{self.stem}.client.json.bak"
        self._intent = f".{self.stem}.json.intent"
        self.pending = PendingFile(home, self.stem, self._redactor)
        self.replaced = ReplacedFile(home, self.stem + _REPLACED_SUFFIX, self._redactor)
        self.catalog = CatalogFile(home.state, self.stem)

    @cached_property
    def connections(self) -> ConnectionsFile:
        return ConnectionsFile(self.home, self.stem)

    @cached_property
    def _transaction(self) -> Transaction:
        home = self.home  # A write that version 0.5 left open names its `state`.
        return Transaction(home.tokens, (home.records, home.state), self.stem, self._intent)

    def file_name(self, part: Part) -> str:
        return self.stem + _SUFFIXES[part]

    @property
    def is_mid_write(self) -> bool:
        return self.home.tokens.status(self._intent) is not None

    @property
    def has_records(self) -> bool:
        return self._binding.exists or self._spare.exists or self.replaced.file.exists

    @property
    def has_links(self) -> bool:
        return self.home.records.status(self.stem + PENDING_SUFFIX) is not None

    @property
    def kept_files(self) -> list[tuple[Folder, str]]:
        """All that is in our own folders for this login."""
        home, agents = self.home, self.stem + AGENTS_SUFFIX
        ours = re.compile(rf"{re.escape(self.stem)}\.(?:\w+\.json|(?:announce\.)?lock)")
        shared = ("edit.lock", "connect.lock")
        files = [(home.records, name) for name in home.records.names() if name != agents]
        files += [(home.own_records, agents)] if home.own_records.status(agents) else []
        files += [(home.state, name) for name in home.state.names()]
        return [
            (folder, name) for folder, name in files if ours.fullmatch(name) and name not in shared
        ]

    @property
    def token_stamp(self) -> object:
        """A value that changes whenever the token file does."""
        status = self.home.tokens.status(self.file_name("tokens"))
        return status and stamp_of(status)

    def tokens(self) -> Tokens | None:
        file = self.home.tokens.read(self.file_name("tokens"))
        return read_tokens(file) if file else None

    def binding(self) -> Binding | None:
        return self._binding.load()

    def load(self) -> Login:
        folder, owner = self.home.tokens, self.home.owner
        files = {part: folder.read(self.file_name(part)) for part in _SUFFIXES}
        tokens = read_tokens(file) if (file := files["tokens"]) else None
        client = Client.parse(parse_json(file.data)) if (file := files["client"]) else None
        metadata = Metadata.parse(parse_json(file.data)) if (file := files["metadata"]) else None
        binding = self.binding()
        if client and not client.client_id and (not binding or binding.plan.client.client_id):
            client = None
        parsed = {"tokens": tokens, "client": client, "metadata": metadata}

        flaws = []
        for part, file in files.items():
            if file is None or owner is None:
                continue
            path = folder.path / self.file_name(part)
            flaws += access_flaws(path, part, file.status, owner)
            if not parsed[part]:
                flaws.append(Flaw("corrupt", path, part))
            elif objection := self._objection(part, file):
                flaws.append(Flaw("agent_rejects", path, part, objection))
        if binding is None and self._binding.exists:
            flaws.append(Flaw("corrupt", self.home.records.path / self._binding.name))
        for name in (".", self._lock, self._backup) if files["tokens"] else ():
            if owner and (status := folder.status(name)):
                found = access_flaws(folder.path / name, None, status, owner)
                flaws += [flaw for flaw in found if (name, flaw.kind) != (self._lock, "loose")]

        spare = self._spare.load()
        for document in (tokens, client, binding, spare):
            if document:
                self._redactor.add(*document.secrets())
        return Login(tokens, client, metadata, binding, spare, flaws)

    @contextmanager
    def locked(self, wait: bool = True) -> Iterator[None]:
        """Hold the lock that Hermes refreshes under, with any killed write finished."""
        with self.home.tokens.lock(self._lock, self.patience if wait else 0):
            if self.is_mid_write:
                if self._transaction.awaited_a_refresh:
                    sent = self.load().refresh_token
                    self.journal.note(lambda past: past.after_cut_short(sent))
                self._transaction.settle()
            yield

    @contextmanager
    def spending(self, files: Files | None = None) -> Iterator[Callable[[Tokens], None]]:
        """Surround a token request. Entering proves that the function it gives can save the reply.

        The `files` change together with the token file, or not at all.
        """

        def save(tokens: Tokens) -> None:
            self._transaction.commit(_token_file(tokens))
            with suppress(McpOAuthError):
                self.update_spare(self.load())

        try:
            self._transaction.begin(files or {})
            yield save
        finally:
            with suppress(McpOAuthError):
                self._transaction.settle()

    def of_new_login(self, binding: Binding, replacing: Replaced | None = None) -> Files:
        """Give the files by which it replaces the old one as a whole."""
        for folder in (self.home.tokens, self.home.records, self.home.state):
            folder.make_private()
        plan = binding.plan
        return {
            (self.home.records, self._binding.name): binding.encode(),
            (self.home.records, self._spare.name): None,
            **self._of_client(plan.client, plan.metadata, replacing),
        }

    def of_new_secret(self, login: Login, client: Client, provider: Metadata) -> Files:
        """Give the files that have a stored login's client in them."""
        files = self._of_client(client, provider, None)
        if login.binding and login.plan:
            binding = login.binding.but(plan=login.plan.but(client=client))
            files[self.home.records, self._binding.name] = binding.encode()
        return files

    def write(self, document: Tokens | Client | Metadata) -> None:
        if isinstance(document, Tokens):
            self.home.tokens.write(self.file_name("tokens"), _token_file(document))
        elif isinstance(document, Client):
            self.home.tokens.write(self.file_name("client"), _client_file(document))
        else:
            self.home.tokens.write(self.file_name("metadata"), _metadata_file(document))

    def write_binding(self, binding: Binding) -> None:
        self._binding.write(binding)

    def move_records(self) -> None:
        """Move them from the place that format 1 had them in."""
        if self.journal.load().format != FORMAT or names_to_move(self.home, self._binding.name):
            # Version 0.5 then spends nothing of this login, whose records it can no longer see.
            self.journal.update(lambda past: past.but(format=FORMAT))
        for file in (self._binding, self._spare, self.replaced.file):
            file.move()
        self.pending.move()
        self.connections.move()

    def update_spare(self, login: Login) -> None:
        spare, earlier = login.next_spare(), login.spare
        if earlier and not (spare and spare.digest == earlier.digest):
            journal = self.journal.load()
            # Under one client a new token is a rotation, unless this provider does not rotate.
            may_have_rotated = earlier.rotates or not journal.has_refreshed
            if not (spare and spare.client_id == earlier.client_id and may_have_rotated):
                self.replaced.add_spare(login, journal)
        if spare is None:
            self._spare.remove()
        elif spare != login.spare:
            self._spare.write(spare)

    def replace_symlinks(self) -> None:
        """Put files of this home's own in their place, since what they lead to is about to go."""
        folder = self.home.tokens
        for name in map(self.file_name, _SUFFIXES):
            if (folder.path / name).is_symlink() and (file := folder.read(name)):
                folder.write(name, file.data)

    def remove(self) -> None:
        # The spare first, so that a kill cannot leave it to revive the login.
        self._spare.remove()
        for name in (*map(self.file_name, _SUFFIXES), self._backup):
            self.home.tokens.remove(name)
        self._binding.remove()
        self.catalog.remove()
        self.pending.clear()

    def forget(self) -> None:
        """Remove the history and other records after `remove`, unless there is a new login."""
        with self.locked():
            for folder, name in () if self.token_stamp else self.kept_files:
                folder.remove(name)

    def move_to(self, other: "Store", name: str) -> None:
        """Rename the login, under both locks. Two names never have its token or spare at once."""
        tokens, records, state = self.home.tokens, self.home.own_records, self.home.state
        self.move_records()
        if (binding := self.binding()) and self.token_stamp:
            other.write_binding(binding.but(plan=binding.plan.but(name=name)))
        if other.stem == self.stem:
            return
        self.update_spare(login := self.load())
        if login.tokens and login.erased_refresh_token:
            self.write(login.tokens.but(refresh_token=login.refresh_token))
        other.replaced.add(*self.replaced.load())
        copied = [(state, f"{self.stem}.history.json"), (records, self.connections.name)]
        copied += [(tokens, self.file_name(part)) for part in ("client", "metadata")]
        for folder, old in copied:
            new = other.stem + old.removeprefix(self.stem)
            is_stale = not self.token_stamp and folder.status(new)
            if not is_stale and (file := folder.read(old, SIZE_LIMIT)):
                folder.write(new, file.data)
        if self.token_stamp:
            self._spare.remove()
            tokens.publish(self.file_name("tokens"), other.file_name("tokens"))
            with suppress(McpOAuthError):  # A full disk must not stop the move halfway.
                other.update_spare(other.load())
        self.remove()
        self.replaced.keep_only([])

    def _of_client(self, client: Client, provider: Metadata, replacing: Replaced | None) -> Files:
        self.move_records()  # Or one in the old place would outlast its replacement.
        replaced = self.replaced.content_with(replacing, client, provider)
        return {
            (self.home.records, self.replaced.file.name): replaced,
            (self.home.tokens, self.file_name("client")): _client_file(client),
            (self.home.tokens, self._backup): None,
            (self.home.tokens, self.file_name("metadata")): _metadata_file(provider),
        }

    def _of_client_file(self, moved: Binding, unmoved: Binding) -> Binding:
        """Pick the binding of the stored client. Homes that share a token folder each had one."""
        client = Client.parse(parse_json(self.home.tokens.contents(self.file_name("client")) or ""))
        stored = client and client.client_id
        fits = [each.plan.client.client_id == stored for each in (moved, unmoved)]
        return moved if fits == [True, False] else unmoved


def stem_of(name: str) -> str:
    """Turn a server's name into a file name, as Hermes does."""
    return re.sub(r"[^\w-]", "_", name).strip("_")[:128] or "default"


def stems_with_tokens(home: HomeDir) -> list[str]:
    return _stems_among(home.tokens.names(), ".json")


def stems_with_records(home: HomeDir, *suffixes: str) -> list[str]:
    return _stems_among(sorted({*home.state.names(), *home.records.names()}), *suffixes)


def migrate(home: HomeDir) -> None:
    """Move the records of format 1 below mcp-tokens/. One that cannot move is read where it is."""
    with suppress(McpOAuthError):
        names = names_to_move(home, *RECORD_SUFFIXES, PENDING_SUFFIX, AGENTS_SUFFIX)
        for stem in {name.lstrip(".").partition(".")[0] for name in names}:
            store = Store(home, stem)
            with suppress(McpOAuthError), store.locked(wait=False):
                store.move_records()


@contextmanager
def locked_together(*stores: Store) -> Iterator[None]:
    """Lock them all, in one order everywhere, so that two callers cannot wait for each other."""
    by_place = {(each.home.real_path, each.stem): each for each in stores}
    with ExitStack() as locks:
        for place in sorted(by_place):
            locks.enter_context(by_place[place].locked())
        yield


def _stems_among(names: list[str], *suffixes: str) -> list[str]:
    stems = (name.removesuffix(end) for end in suffixes for name in names if name.endswith(end))
    return [stem for stem in stems if stem == stem_of(stem)]


def _later_spare(moved: Spare, unmoved: Spare) -> Spare:
    later = max(unmoved, moved, key=lambda spare: spare.expires_at or 0)
    return later.but(rotates=moved.rotates or unmoved.rotates)


def _token_file(tokens: Tokens) -> bytes:
    issuer = tokens.hermes_issuer and urls.stored_issuer(tokens.hermes_issuer)
    return encode(tokens.but(hermes_issuer=issuer).dump())


def _client_file(client: Client) -> bytes:
    # Without redirect_uris Hermes registers a new client over this one.
    complete = client.but(
        redirect_uris=client.redirect_uris or [DEFAULT_REDIRECT_URI],
        token_endpoint_auth_method=client.method,
    )
    return encode(complete.dump())


def _metadata_file(metadata: Metadata) -> bytes:
    # Hermes insists on an authorization endpoint, even for a provider that has none.
    endpoint = metadata.authorization_endpoint or metadata.token_endpoint
    return encode(metadata.but(authorization_endpoint=endpoint).dump())
