"""What the import contracts cannot see: words of one agent, and the process's environment."""

import ast
import re
import sys
from collections import Counter

from mcp_oauth_tools.store.health import Health
from tests.support.home import ROOT

PACKAGE = ROOT / "mcp_oauth_tools"


def nodes_outside(*places):
    for path in PACKAGE.rglob("*.py"):
        name = path.relative_to(PACKAGE).as_posix()
        if not name.startswith((*places, "skill/files/")):
            yield from ((name, node) for node in ast.walk(ast.parse(path.read_text())))


def test_no_message_speaks_of_hermes_outside_its_package():
    """The help and the demo do, since they are not about any one home."""
    nodes = list(nodes_outside("hermes/", "home/config.py", "home/entry.py", "cli/", "demo/"))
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
    ours = {"api.py", "cli/common.py", "cli/output.py", "demo/story.py", "startup.py"}
    assert reads == {*ours, "hermes/plugin/command.py", "hermes/plugin/seams.py"}


def test_the_plugin_needs_only_the_standard_library():
    nodes = [node for name, node in nodes_outside() if name.startswith("hermes/plugin/")]
    modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    parts = [node for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [node.module for node in parts if not node.level]
    assert {name.partition(".")[0] for name in modules} <= sys.stdlib_module_names
    assert {node.level for node in parts} == {0, 1}


def test_no_class_name_is_used_twice():
    classes = (node for _, node in nodes_outside() if isinstance(node, ast.ClassDef))
    names = Counter(each.name.lstrip("_") for each in classes)
    assert len(names) > 100
    assert [name for name, count in names.items() if count > 1] == []


def test_one_module_changes_a_logins_health():
    fields = {"dead", "last", "setback", "failures", "paused_at", "retry_at", "last_success_at"}
    changes = (node for _, node in nodes_outside("store/health.py") if isinstance(node, ast.Call))
    given = {each.arg for node in changes for each in node.keywords}
    assert fields <= Health.model_fields.keys()
    assert fields & given == set()


def test_nothing_forks_or_patches_code():
    used = {node.attr for _, node in nodes_outside() if isinstance(node, ast.Attribute)}
    assert "Popen" in used
    assert used & {"fork", "__code__"} == set()
