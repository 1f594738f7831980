"""The config splice: the data is as intended, and every other line stays."""

import re

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from mcp_oauth_tools.files.edits import UnsafeEdit
from mcp_oauth_tools.files.yaml_text import assign_all

URL = ("mcp_servers", "new", "url")


def assign(text, path, value):
    return assign_all(text, {path: value})


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", "mcp_servers:\n  new:\n    url: u\n"),
        ("---\n# nothing", "---\n# nothing\nmcp_servers:\n  new:\n    url: u\n"),
        ("{}", "mcp_servers:\n  new:\n    url: u\n"),
        ("a:\n    b: 1\n...\n", "a:\n    b: 1\nmcp_servers:\n    new:\n        url: u\n...\n"),
        (
            "mcp_servers: # none\n# next\nb: 1\n",
            "mcp_servers: # none\n  new:\n    url: u\n# next\nb: 1\n",
        ),
        ("mcp_servers: null", "mcp_servers:\n  new:\n    url: u\n"),
        ("mcp_servers: {a: {url: x}}\n", "mcp_servers: {a: {url: x}, new: {url: u}}\n"),
        ('{"mcp_servers": {}}', '{"mcp_servers": {new: {url: u}}}'),
        (
            "x: &x 1\nmcp_servers:\n  a:\n    b: *x\nz: 1\n",
            "x: &x 1\nmcp_servers:\n  a:\n    b: *x\n  new:\n    url: u\nz: 1\n",
        ),
        ("a: |\n  text\n\n# c\n", "a: |\n  text\n\nmcp_servers:\n  new:\n    url: u\n# c\n"),
    ],
)
def test_adding(before, after):
    assert assign(before, URL, "u") == after


@pytest.mark.parametrize(
    "text",
    [
        "a: &a {}\nmcp_servers: *a\n",
        "mcp_servers: &all\n  a: 1\ncopy: *all\n",
        "base: &base\n  mcp_servers:\n    a: 1\n<<: *base\n",
        "mcp_servers: text\n",
    ],
)
def test_an_edit_that_would_reach_further_is_refused(text):
    with pytest.raises(UnsafeEdit):
        assign(text, URL, "u")


def test_aliases_that_expand_without_end_are_not_expanded():
    levels = "".join(f"k{n}: &k{n} [{', '.join([f'*k{n - 1}'] * 9)}]\n" for n in range(1, 30))
    assert assign(f"k0: &k0 []\n{levels}", URL, "u").endswith("url: u\n")


words = st.text(st.characters(categories=["L", "N", "P", "So", "Zs"]), min_size=1, max_size=8)
entries = st.dictionaries(
    st.sampled_from(["auth", "args", "env"]), words | st.lists(words, max_size=2), min_size=1
)


@st.composite
def configs(draw):
    data = draw(st.dictionaries(words, words | entries, max_size=3))
    data["mcp_servers"] = draw(st.dictionaries(words, entries, min_size=1, max_size=3))
    style = {
        "indent": draw(st.integers(2, 8)),
        "default_flow_style": draw(st.sampled_from([False, None])),
    }
    lines = []
    for line in yaml.safe_dump(data, allow_unicode=True, width=10**6, **style).split("\n")[:-1]:
        lines += draw(st.sampled_from([[], [], [""], ["# 設定"], ["      # note"]]))
        lines.append(line + draw(st.sampled_from(["", "", "  # é"])))
    newline = draw(st.sampled_from(["\n", "\r\n"]))
    return draw(st.sampled_from(["", "\ufeff"])) + newline.join(lines) + newline


@given(configs(), words, words)
def test_a_new_server_is_one_insertion(before, name, url):
    expected = yaml.safe_load(before)
    expected["mcp_servers"].setdefault(name, {})["url"] = url
    after = assign(before, ("mcp_servers", name, "url"), url)
    assert yaml.safe_load(after) == expected
    at = next(
        (i for i, (a, b) in enumerate(zip(before, after, strict=False)) if a != b), len(before)
    )
    assert after.endswith(before[at:])


@given(configs())
def test_a_header_can_be_added_and_taken_away(before):
    path = (
        "mcp_servers",
        next(iter(yaml.safe_load(before)["mcp_servers"])),
        "headers",
        "Authorization",
    )
    assert assign(assign(before, path, "Bearer ${KEY}"), path, None) == before


@given(
    configs(), words, st.dictionaries(st.sampled_from(["url", "auth", "args"]), st.none() | words)
)
def test_several_changes_at_once_are_the_same_as_one_by_one(before, name, values):
    changes = {("mcp_servers", name, key): value for key, value in values.items()}
    one_by_one = before
    for path, value in changes.items():
        one_by_one = assign(one_by_one, path, value)
    assert yaml.safe_load(assign_all(before, changes)) == yaml.safe_load(one_by_one)


def test_values_that_are_unequal_to_themselves_do_not_stop_an_edit():
    assert assign("a: .nan\nb: &b [*b]\n", URL, "u").endswith("url: u\n")


def test_a_key_below_a_name_that_is_no_string_is_not_silently_kept():
    with pytest.raises(UnsafeEdit):
        assign(
            "mcp_servers:\n  123:\n    url: u\n    auth: oauth\n",
            ("mcp_servers", "123", "auth"),
            None,
        )


WORDS = st.lists(st.sampled_from(["a", "b", "no_mcp", "*", "1", "x y"]), min_size=1, max_size=4)


@given(WORDS, WORDS, st.sampled_from(["block", "flow"]))
def test_a_list_keeps_its_comments(old, new, style):
    lead, end = ("- ", "") if style == "block" else ("", ",")
    items = "".join(f"  # above {n}\n  {lead}'{w}'{end} # beside {n}\n" for n, w in enumerate(old))
    text = f"list:\n{items}next: 1\n" if style == "block" else f"list: [\n{items}  ]\nnext: 1\n"
    edited = assign(text, ("list",), new)
    assert yaml.safe_load(edited) == {"list": new, "next": 1}
    assert re.findall("#.*", edited) == re.findall("#.*", text)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("list: # none yet\n", "list: # none yet\n  - a\n"),
        ("list: [a  # one, two\n  , b]\n", "list: [a  # one, two\n  ]\n"),
    ],
)
def test_a_comment_in_an_odd_place_stays(before, after):
    assert re.sub(" +]", "]", assign(before, ("list",), ["a"])) == re.sub(" +]", "]", after)
