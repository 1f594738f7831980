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


def first_column(page, heading):
    """The code words that open the rows of the tables under a heading."""
    section = text_of(page).split(f"\n## {heading}\n")[1].split("\n## ")[0]
    cells = re.findall(r"^\| ([^|]+) \|", section, re.MULTILINE)
    return {word for cell in cells for word in re.findall(r"`([^`]+)`", cell)}
