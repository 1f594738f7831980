import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_oauth_tools.files.edits import Unparsable, UnsafeEdit
from mcp_oauth_tools.files.json_text import JsonText

keys = st.sampled_from(["a", "b", "//", 'é"}'])
leaves = st.sampled_from([1, "", "/* , */", "\\", [], [{"a": "]"}], True])
objects = st.dictionaries(keys, leaves | st.dictionaries(keys, leaves), min_size=0)


@given(objects, keys, keys, st.none() | leaves, st.sampled_from([None, 2, "\t"]), st.booleans())
def test_one_key_changes_and_the_comments_stay(data, outer, inner, value, indent, has_comments):
    data["in"] = {outer: {inner: 0}, **{k: v for k, v in data.items() if isinstance(v, dict)}}
    text = json.dumps(data, indent=indent, ensure_ascii=False)
    text = text.replace("{\n", "{ // note\n") if has_comments else text
    syntax = JsonText("comments" if has_comments else "nothing")

    edited = syntax.assign_all(text, {("in", outer, inner): value})

    changed = {**data["in"][outer], inner: value}
    data["in"] |= {outer: {key: each for key, each in changed.items() if each is not None}}
    assert syntax.load(edited) == data
    assert len(re.findall("// note", edited)) >= text.count("// note") - 1  # One in the old value.


def test_a_new_key_takes_the_files_indent():
    edited = JsonText("nothing").assign_all('{\n\t"a": {}\n}\n', {("a", "b"): [1]})
    assert edited == '{\n\t"a": {\n\t\t"b": [\n\t\t\t1\n\t\t]\n\t}\n}\n'


def test_a_key_that_is_there_twice_is_not_half_removed():
    with pytest.raises(UnsafeEdit):
        JsonText("nothing").assign_all('{"a": 1, "a": 2}', {("a",): None})


@pytest.mark.parametrize("depth", [1, 6, 7, 8, 100])
def test_a_nested_value_is_passed_over_whatever_it_holds(depth):
    inner = """{in: {a: 0}, b: '}\\'', c: "]\\"" /* } */} // ]'\n"""
    head = f"{{first: {'[' * depth}{inner}{']' * depth}, in: {{a: "
    assert JsonText("json5").assign_all(head + "1}}", {("in", "a"): 2}) == head + "2}}"


@pytest.mark.parametrize(
    ("allows", "text", "fault"),
    [
        ("json5", "// é\n{a: 1,\nkey: secret\n}", "line 3 is not JSON5"),
        ("json5", "{a: 1,\nkey: 'secret\n}", "line 2 is not JSON5"),
        ("json5", "{a: " + "[" * 10**5, "it nests too deeply"),
        ("commas", '{"a": [1,], /*\n*/\n"b": /* 1}', "line 3: Expecting value"),
        ("comments", '{"a": ' + "1" * 5000 + "}", "it has a number that is too long"),
    ],
    ids=["word", "string", "depth", "comment", "number"],
)
def test_a_fault_is_told_without_the_text(allows, text, fault):
    with pytest.raises(Unparsable, match=f"^{fault}$"):
        JsonText(allows).load(text)
