"""A check once it is judged. Findings, advice and the report are made from it."""

from typing import NamedTuple

from ..home.server import Server
from ..store.journal import Journal
from .evidence import Evidence
from .mode import Mode
from .rules import Ruling


class Check(NamedTuple):
    server: Server
    mode: Mode
    evidence: Evidence
    ruling: Ruling
    journal: Journal  # With this check in it, if it was recorded.
