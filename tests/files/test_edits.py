import gc
from datetime import date

import pytest

from mcp_oauth_tools.files.edits import is_as_intended, parsed, parsing_once


@pytest.mark.parametrize(
    ("before", "after", "is_same"),
    [
        (1, True, False),
        (1, 1.0, False),
        (float("nan"), float("nan"), True),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}, True),
        (date(2026, 1, 1), date(2026, 1, 1), True),
        (date(2026, 1, 1), date(2026, 1, 2), False),
    ],
)
def test_what_lies_beside_a_change_is_compared_by_type_and_value(before, after, is_same):
    changed = {"ours": 1, "theirs": [after]}
    assert is_as_intended({"theirs": [before]}, changed, {("ours",): 1}) is is_same


def test_a_document_is_kept_only_within_the_block():
    with parsing_once():
        first = parsed(list, "text")
        with parsing_once():
            assert parsed(list, "text") is first
        assert parsed(tuple, "text") != first
    assert parsed(list, "text") is not first


def test_a_failed_parse_leaves_the_collector_on():
    with pytest.raises(ValueError, match="invalid literal"):
        parsed(int, "text")
    assert gc.isenabled()
