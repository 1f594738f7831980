"""What the import contracts cannot see: words of one agent, and the process's environment."""

import ast
import re

from tests.support.home import ROOT

PACKAGE = ROOT / "mcp_oauth_tools"


def nodes_outside(*places):
    for path in PACKAGE.rglob("*.py"):
        name = path.relative_to(PACKAGE).as_posix()
        if not name.startswith((*places, "skill/files/")):
            yield from ((name, node) for node in ast.walk(ast.parse(path.read_text())))


def test_no_message_speaks_of_hermes_outside_its_package():
    """The help and the demo do, since they are not about any one home."""
    nodes = list(nodes_outside("agents/hermes/", "agents/config/", "cli/", "demo/"))
    docstrings = {node.value for _, node in nodes if isinstance(node, ast.Expr)}
    texts = [
        (name, str(n.value))
        for name, n in nodes
        if isinstance(n, ast.Constant) and n not in docstrings
    ]
    assert len(texts) > 1000
    words = r"Hermes|HERMES|config\.yaml|\.env\b|reload-mcp|the gateway"
    assert [(name, text) for name, text in texts if re.search(words, text)] == []


def test_the_environment_is_read_only_where_a_caller_comes_in():
    reads = {
        name
        for name, node in nodes_outside()
        if isinstance(node, ast.Attribute) and ast.unparse(node) in ("os.environ", "os.getenv")
    }
    assert reads == {"api.py", "cli/common.py", "cli/output.py", "demo/story.py", "startup.py"}
