"""Stands in for the parts of Hermes 0.19.0 that the plugin meets, and scripts our command."""

import asyncio
import contextvars
import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from types import SimpleNamespace

from mcp_oauth_tools.chat.calls import CallVerdict
from mcp_oauth_tools.chat.replies import ChatReply, Paragraph
from mcp_oauth_tools.chat.survey import Survey, Watched
from mcp_oauth_tools.hermes import plugin
from tests.support.home import until

PATIENCE = 30
PASTE = "http://127.0.0.1:8765/callback?code=c0de&state=0a07" + "5e" * 14
RESULT = '{"result": "three notes"}'
INTERRUPTED = '{"error": "MCP call interrupted: user sent a new message"}'
COULD_NOT_RUN = plugin.command.UNANSWERED_REPLY


@dataclass
class Source:
    user_id: str | None = "admin"
    chat_type: str = "dm"
    chat_id: str = "chat"
    thread_id: str | None = None
    is_bot: bool | None = False
    profile: str | None = None
    via: str = "telegram"

    @property
    def platform(self):
        return SimpleNamespace(value=self.via)


@dataclass
class Message:
    text: str | None
    source: Source

    def get_command(self):
        return self.text.split()[0][1:] if self.text.startswith("/") else None

    def get_command_args(self):
        return self.text.partition(" ")[2]


@dataclass
class Policy:
    admin_user_ids: set = field(default_factory=set)
    user_allowed_commands: set = field(default_factory=set)

    @property
    def enabled(self):
        return bool(self.admin_user_ids)

    def can_run(self, user, command):
        is_listed = user in self.admin_user_ids or command in self.user_allowed_commands
        return is_listed or not self.enabled


class Adapter:
    def __init__(self):
        self.sent = []
        self.queued = []  # What Hermes' own handler got during a turn, for the model.
        self._busy_session_handler = self._queue

    def set_busy_session_handler(self, handler):
        self._busy_session_handler = handler

    async def send(self, chat_id, content, metadata=None):
        self.sent.append((chat_id, content, metadata))

    async def _queue(self, event, session_key):
        self.queued.append(event.text)
        return True


class Gateway:
    def __init__(self):
        self.adapter = Adapter()
        self.config = {"dm": Policy({"admin"}), "group": Policy({"admin"})}

    def _is_user_authorized(self, source):
        return source.user_id != "stranger"

    def _adapter_for_source(self, source):
        return self.adapter

    def _thread_metadata_for_source(self, source):
        return {"thread_id": source.thread_id} if source.thread_id else None


class Registry:
    """The context that `register` is given. Only a later Hermes has `on_unload`."""

    def __init__(self):
        self.commands, self.hooks, self.middleware = {}, {}, {}

    def register_command(self, name, handler, description="", args_hint=""):
        self.commands[name] = handler

    def register_hook(self, name, callback):
        self.hooks[name] = callback

    def register_middleware(self, kind, callback):
        self.middleware[kind] = callback

    def on_unload(self, callback):
        self.unload = callback


class Connections:
    """The module tools.mcp_tool."""

    def __init__(self):
        self._servers, self._server_connect_errors = {}, {}
        self.entries = {}
        self.made = []
        self.can_connect = True

    def add(self, name):
        self._servers[name] = SimpleNamespace(
            session=object(), _pending_call_context=None, _registered_tool_names=["search"]
        )

    def _load_mcp_config(self):
        return self.entries

    def register_mcp_servers(self, servers):
        for name in servers:
            self.made.append(name)
            if self.can_connect:
                self.add(name)
                self._server_connect_errors.pop(name, None)

    def get_mcp_status(self):
        return [
            {"name": name, "connected": server.session is not None, "tools": 1}
            for name, server in self._servers.items()
        ]


@dataclass
class Run:
    ask: str
    text: str
    options: list
    home: str
    env: dict
    patience: float | None

    @property
    def holds_calls(self):
        return bool(self.env["MCP_OAUTH_HOLDS_CALLS"])


class Script:
    """Takes the place of `subprocess`. Its answers are made of the command's own records."""

    SubprocessError = subprocess.SubprocessError

    def __init__(self):
        self.runs = []
        self.servers, self.context = {}, None
        self.answers = {}  # By what is asked: a record, or a function that gives one.
        self.is_real = False

    def asked(self):
        return [(run.ask, run.text) for run in self.runs if run.ask != "survey"]

    def last(self, ask):
        return [run for run in self.runs if run.ask == ask][-1]

    @property
    def surveys(self):
        return [run.ask for run in self.runs].count("survey")

    def run(self, argv, **how):
        ask, _, home, *options = argv[argv.index("plugin") + 1 :]
        self.runs.append(Run(ask, how["input"].decode(), options, home, how["env"], how["timeout"]))
        if self.is_real:
            return subprocess.run(argv, **how)
        answer = self.answers.get(ask) or self._usual(ask)
        record = answer() if callable(answer) else answer
        return SimpleNamespace(stdout=json.dumps(asdict(record)).encode())

    def _usual(self, ask):
        if ask == "survey":
            return Survey(self.servers, self.context)
        if ask in ("login", "status", "paste", "device"):
            return ChatReply([Paragraph(f"the reply to {ask}")])
        return CallVerdict()


def gone():
    raise FileNotFoundError("mcp-oauth")


class Host:
    """The plugin's two endless loops do not run unless a test lets them: it calls `tick`."""

    def __init__(self, home, monkeypatch):
        self.home = home
        self.now = 30_000.0
        self.expects_crash = False
        self.gateway, self.mcp, self.script = Gateway(), Connections(), Script()
        self.adapter = self.gateway.adapter
        self.interrupted = set()
        self.hooks = {"pre_gateway_dispatch", "pre_llm_call"}
        self.modules = self._modules()
        self._monkeypatch = monkeypatch
        self._loaded = []
        self._endless = {}
        self._program = ["mcp-oauth"]
        self._turn = contextvars.Context()
        self._loop = asyncio.new_event_loop()
        self._looping = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._looping.start()
        self._agents = ThreadPoolExecutor()
        clock = SimpleNamespace(time=lambda: self.now, monotonic=lambda: self.now)
        monkeypatch.setattr(plugin.watcher, "time", clock)
        monkeypatch.setattr(plugin.calls, "time", clock)
        monkeypatch.setattr(plugin.calls, "_POLL", 0.002)
        monkeypatch.setattr(plugin.command, "subprocess", self.script)
        monkeypatch.setattr(plugin.seams, "_module", self.modules.get)
        monkeypatch.setattr(sys, "argv", ["hermes", "gateway", "run"])
        for owner, name in ((plugin.Watcher, "start"), (plugin.Presence, "keep")):
            self._endless[owner, name] = getattr(owner, name)
            monkeypatch.setattr(owner, name, lambda _: None)

    def _modules(self):
        def policy_for_source(config, source):
            return config["dm" if source.chat_type == "dm" else "group"]

        def set_interrupt(active, thread_id):
            change = self.interrupted.add if active else self.interrupted.discard
            change(thread_id)

        return {
            "hermes_cli.plugins": SimpleNamespace(VALID_HOOKS=self.hooks),
            "hermes_cli.middleware": SimpleNamespace(VALID_MIDDLEWARE={"tool_execution"}),
            "gateway.slash_access": SimpleNamespace(policy_for_source=policy_for_source),
            "tools.interrupt": SimpleNamespace(
                set_interrupt=set_interrupt,
                is_interrupted=lambda: threading.get_ident() in self.interrupted,
            ),
            "tools.mcp_tool": self.mcp,
            "tools.mcp_oauth_manager": SimpleNamespace(
                get_manager=lambda: SimpleNamespace(evict=lambda name: None)
            ),
        }

    # Before the plugin is loaded.

    def let_run(self, owner, name):
        self._monkeypatch.setattr(owner, name, self._endless[owner, name])
        self._monkeypatch.setattr(sys.modules[owner.__module__], "_TICK", 0.005)

    def run_really(self, *program):
        self._program, self.script.is_real = list(map(str, program)), True

    def at_a_terminal(self):
        self._monkeypatch.setattr(sys, "argv", ["hermes", "chat"])

    def serve(self, name="notes", **watched):
        """Have a server that Hermes is connected to."""
        self.mcp.entries[name] = {"url": "https://mcp.example"}
        self.mcp.add(name)
        self.script.servers[name] = Watched(**{"is_direct": True, "edition": "first", **watched})

    def load(self, profile=None):
        home = self.home / "profiles" / profile if profile else self.home
        folder = home / "plugins/mcp-oauth"
        folder.mkdir(parents=True, exist_ok=True)
        pinned = {"program": self._program, "edition": "this one"}
        (folder / "pinned.json").write_text(json.dumps(pinned))
        self._monkeypatch.setattr(plugin, "__file__", str(folder / "__init__.py"))
        self.registry = Registry()
        self._loaded.append(self.registry)
        plugin.register(self.registry)
        self.watcher = self.registry.hooks["pre_llm_call"].__self__
        return self.registry

    # What happens in it.

    def touch(self, name="config.yaml"):
        self.now += 0.001
        path = self.home / name
        if not path.exists():
            path.mkdir(parents=True)
        os.utime(path, (self.now, self.now))

    def tick(self):
        plugin.spawn(self.watcher._tick)
        self.settle()

    def settle(self):
        """Wait for all that the plugin has begun."""
        while threads := [each for each in threading.enumerate() if each.name == "mcp-oauth"]:
            if threads[0].is_alive():  # One that is only being started cannot be joined yet.
                threads[0].join(PATIENCE)
                assert not threads[0].is_alive()

    def hear(self, text, **source):
        """Begin a turn with a message. Return whether the plugin lets it go on."""
        return self._dispatch(text, Source(**source)) is None

    def slash(self, text, **source):
        assert self.hear(text, **source)
        return self.run_command(text)

    def run_command(self, text):
        name, _, arguments = text[1:].partition(" ")
        return self._on_loop(self.registry.commands[name](arguments), self._turn)

    def hear_during_turn(self, text, **source):
        message = Message(text, Source(**source))
        self._on_loop(self.adapter._busy_session_handler(message, "key"), contextvars.Context())
        self.settle()

    def in_turn(self, hook, **arguments):
        return self._turn.run(self.registry.hooks[hook], **arguments)

    def begin_call(self, tool=lambda: RESULT, name="mcp__notes__search", **args):
        """On a thread of its own, as an agent's. `tool` is Hermes' part of the call."""
        around = self.registry.middleware["tool_execution"]
        return self._agents.submit(
            self._turn.copy().run, around, tool_name=name, args=args, next_call=lambda _: tool()
        )

    def call(self, *more, **args):
        result = self.begin_call(*more, **args).result(PATIENCE)
        self.settle()
        return result

    def hang(self):
        """A call that gets no answer, until it is interrupted."""
        thread = threading.get_ident()
        until(lambda: thread in self.interrupted)
        return INTERRUPTED

    @property
    def told(self):
        return [text for _, text, _ in self.adapter.sent]

    def stop(self):
        for registry in self._loaded:
            registry.unload()
        self.settle()
        self._agents.shutdown()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._looping.join()
        self._loop.close()

    def _dispatch(self, text, source):
        async def dispatch():
            hook = self.registry.hooks["pre_gateway_dispatch"]
            return hook(event=Message(text, source), gateway=self.gateway, session_store=None)

        action = self._on_loop(dispatch(), self._turn)
        self.settle()
        assert action is None or action["action"] == "skip"
        return action

    def _on_loop(self, coroutine, context):
        async def run():
            return await asyncio.create_task(coroutine, context=context)

        return asyncio.run_coroutine_threadsafe(run(), self._loop).result(PATIENCE)
