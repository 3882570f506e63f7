"""What is searched of a tool."""

from runpyd.upstream.catalog import schemas
from runpyd.upstream.catalog.words import STOP_WORDS, shortened, words_of
from runpyd.upstream.spec import ServerEntry
from runpyd.upstream.tools import Tool, split_name

# Raise it when the words of a tool change, and stored listings are indexed again.
INDEX_VERSION = 1

_SUMMARY = 200
_DETAILS = 4000


def indexed_text(entry: ServerEntry, tool: Tool) -> list[str]:
    """Four columns of words: name, summary, details and server."""
    description = " ".join(tool.description[:_DETAILS].split())
    summary = shortened(description, _SUMMARY).removesuffix("…")
    details = [description[len(summary) :]]
    for name, node in schemas.properties(schemas.flatten(tool.input_schema, tool.input_schema)).items():
        argument = schemas.flatten(node, tool.input_schema)
        details += [name, shortened(str(argument.get("description", "")), 100)]
        details += map(str, schemas.choices(argument)[:20])
    columns = (
        tool.name,
        f"{tool.annotations.get('title') or ''} {summary}",
        " ".join(details),
        f"{entry.name} {entry.description[:_SUMMARY]}",
    )
    return [
        " ".join(word for word in words_of(text[:_DETAILS]) if word not in STOP_WORDS) for text in columns
    ]


def embedded_texts(entry: ServerEntry, tool: Tool) -> dict[str, float]:
    """With their weights. The name and the summary also count alone, so that neither drowns in the whole."""
    server, name = (" ".join(split_name(each[:_SUMMARY])) for each in (entry.name, tool.name))
    whole = f"{server}: {name}. {shortened(tool.description, 2 * _SUMMARY)}"
    summary = shortened(tool.description, _SUMMARY)
    return {whole: 0.5} | ({name: 0.25, summary: 0.25} if summary not in ("", name) else {name: 0.5})
