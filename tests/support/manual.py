"""Reads the manual, so that tests can run what it says."""

import re

from .home import ROOT


def text_of(page):
    return (ROOT / page).read_text()


def code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text_of(page), re.DOTALL | re.MULTILINE)


def example_under(page, heading):
    """The first code block after a heading."""
    return re.search(
        rf"^#+ {re.escape(heading)}\n.*?^```\w+\n(.*?)^```", text_of(page), re.DOTALL | re.MULTILINE
    )[1]


def code_words(text):
    return re.findall(r"`([^`]+)`", text)


def rows_under(page, heading):
    """The cells of the table rows in a section that open with a code word."""
    section = text_of(page).split(f"\n## {heading}\n")[1].split("\n## ")[0]
    lines = (line for line in section.splitlines() if line.startswith("| `"))
    return [[cell.strip() for cell in line[1:-1].split("|")] for line in lines]


def first_column(page, heading):
    return {word for row in rows_under(page, heading) for word in code_words(row[0])}
