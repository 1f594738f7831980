"""Tells the client that a list has changed: outright in a session, or else on its subscriptions."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ..mcp import messages
from ..mcp.client import Emit
from ..mcp.messages import Message

_ACKNOWLEDGED = "notifications/subscriptions/acknowledged"
_SUBSCRIPTION_ID = f"{messages.META}subscriptionId"
_TOOLS = "toolsListChanged"


@dataclass
class Subscription:
    """One `subscriptions/listen` of MCP 2026-07-28."""

    number: object
    wanted: Message
    is_acknowledged: bool = False
    has_reached_server: bool = False

    @property
    def wants_tools(self) -> bool:
        return bool(self.wanted.get(_TOOLS))

    @property
    def meta(self) -> Message:
        return {_SUBSCRIPTION_ID: self.number}


class Notices:
    def __init__(self, emit: Emit) -> None:
        self._emit = emit
        self._subscriptions: dict[str, Subscription] = {}

    def announce(self, kind: str, in_session: bool) -> None:
        method = f"notifications/{kind}/list_changed"
        if in_session:
            self._emit(messages.notification(method))
        for each in self._subscriptions.copy().values():
            if each.is_acknowledged and each.wanted.get(f"{kind}ListChanged"):
                self._emit(messages.notification(method, _meta=each.meta))

    @contextmanager
    def subscription(self, listen: Message) -> Iterator[Subscription]:
        key, params = repr(listen["id"]), messages.section(listen, "params")
        subscription = Subscription(listen["id"], messages.section(params, "notifications"))
        self._subscriptions[key] = subscription
        try:
            yield subscription
        finally:
            self._subscriptions.pop(key, None)

    def acknowledge(self, subscription: Subscription, params: Message) -> None:
        """Acknowledge once, for the server or us. Whatever it agrees to, we announce our tool."""
        if not subscription.is_acknowledged:
            ours = {_TOOLS: True} if subscription.wants_tools else {}
            agreed = {**messages.section(params, "notifications"), **ours}
            whole = {"_meta": subscription.meta, **params, "notifications": agreed}
            self._emit({**messages.notification(_ACKNOWLEDGED), "params": whole})
            subscription.is_acknowledged = True

    def from_server(self, message: Message) -> None:
        params = messages.section(message, "params")
        key = repr(messages.section(params, "_meta").get(_SUBSCRIPTION_ID))
        if message["method"] == _ACKNOWLEDGED and (subscription := self._subscriptions.get(key)):
            subscription.has_reached_server = True
            self.acknowledge(subscription, params)
        else:
            self._emit(message)
