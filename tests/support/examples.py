"""The examples in the manual, for tests that run them."""

from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]


def parse(page):
    """The Markdown tokens of a page, such as "docs/skills.md"."""
    return MarkdownIt("commonmark").enable("table").parse((ROOT / page).read_text())


def examples(page, language, heading=None):
    """The text of each fenced block in that language; with `heading`, only of those directly under it."""
    found, current = [], None
    tokens = parse(page)
    for index, token in enumerate(tokens):
        if token.type == "heading_open":
            current = tokens[index + 1].content
        elif token.type == "fence" and token.info == language and heading in (None, current):
            found.append(token.content)
    assert found, f"{page} has no {language} example" + (f" under {heading!r}" if heading else "")
    return found
