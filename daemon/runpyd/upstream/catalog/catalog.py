"""The catalog's one door: tools, docs, search, the check before a call, and learning after it."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any

from runpyd.errors import RunpydError
from runpyd.settings import Settings
from runpyd.tasks import Tasks
from runpyd.upstream.catalog.checks import find_slip, respelled
from runpyd.upstream.catalog.corpus import Searched
from runpyd.upstream.catalog.docs import FULL, SUMMARY, Doc, Subject, hit_docs
from runpyd.upstream.catalog.indexer import Indexer
from runpyd.upstream.catalog.learning import Shapes
from runpyd.upstream.catalog.listings import Listing, Listings
from runpyd.upstream.catalog.ranking import Hit, Ranker
from runpyd.upstream.catalog.schemas import Schema
from runpyd.upstream.catalog.skills import SKILLS, SkillListing, SkillReader, SkillSubject
from runpyd.upstream.catalog.source import Source
from runpyd.upstream.catalog.storage import Storage
from runpyd.upstream.catalog.vectors import Vectors
from runpyd.upstream.tools import Tool, Toolset

_MAX_QUERY_CHARACTERS = 2000


class ArgumentError(RunpydError):
    """A call does not fit its tool's schema, and was not sent."""


class Catalog:
    """Reasons why a server's tools are not known read on from its name: "did not start: ..."."""

    def __init__(self, settings: Settings, storage: Storage, skills: SkillReader) -> None:
        self.skills = skills
        self._settings = settings
        self._tasks = Tasks()
        self._shapes = Shapes(storage)
        self._listings = Listings(storage, self._shapes, self._tasks)
        self._skill_listing = SkillListing(skills, self._listings)
        self._indexer = Indexer(self._listings, self._tasks)
        self._vectors = Vectors(settings, storage, self._tasks)
        self._ranker = Ranker(storage, self._vectors)

    async def close(self) -> None:
        await self._tasks.cancel()

    def describe(self) -> dict[str, Any]:
        """Which search is in use, "semantic" or "keywords"; the reason; and a remedy where one is called for."""
        if obstacle := self._vectors.obstacle():
            return {"search": "keywords", **obstacle._asdict()}
        if waiting := self._vectors.unfinished():
            reason = f"{waiting} tools are still being embedded."
            return {
                "search": "keywords",
                "reason": reason,
                "remedy": "Wait, or run `runpyd servers refresh`.",
            }
        reason = f"The model {self._settings.embedding_model} is installed."
        return {"search": "semantic", "reason": reason, "remedy": None}

    def keep_running(self, source: Source) -> None:
        """Someone has a use for this server, so it is not stopped once it has been indexed."""
        self._indexer.keep_running(source)

    async def tools(self, source: Source) -> Toolset:
        """Starts the server only if it has never been indexed."""
        listing = await self._listings.get(source.entry)
        if listing and source.connection.state != "connected":
            return listing.tools
        return await self.live_tools(source)

    async def live_tools(self, source: Source, refresh: bool = False) -> Toolset:
        """What the running server lists. The catalog follows it."""
        self.keep_running(source)
        return (await self._listings.record(source.entry, await source.connection.tools(refresh))).tools

    async def survey(self, sources: Sequence[Source]) -> list[Toolset | str]:
        """Each server's tools, or why they are not known. No server holds the others up for long."""
        return [each if isinstance(each, str) else each.tools for each in await self._indexer.survey(sources)]

    async def refresh(self, source: Source) -> Toolset | str:
        """Ask the server again, and wait until its tools are indexed and embedded."""
        searched = await self._searchable(source, await self._indexer.ask_again(source))
        if isinstance(searched, str):
            return searched
        await self._vectors.finish(searched.listing)
        return searched.listing.tools

    async def search(
        self, sources: Sequence[Source], query: str, limit: int, with_skills: bool = True
    ) -> tuple[list[Hit], dict[str, str]]:
        """The best hits, and by name why each server that is not indexed was left out."""
        if limit < 0:
            raise RunpydError("`limit` cannot be negative.")
        servers, missing = [], {}
        listings = list(zip(sources, await self._indexer.survey(sources), strict=True))
        if with_skills and (skills := await self._skill_listing.current()):
            listings.append((SKILLS, skills))
        for source, listing in listings:
            searched = await self._searchable(source, listing)
            if isinstance(searched, str):
                missing[source.entry.name] = searched
            else:
                servers.append(searched)
        return await self._ranker.best(servers, query[:_MAX_QUERY_CHARACTERS], limit), missing

    async def skill_tools(self) -> Toolset:
        return listing.tools if (listing := await self._skill_listing.current()) else Toolset([])

    async def _searchable(self, source: Source, listing: Listing | str) -> Searched | str:
        if isinstance(listing, str):
            return listing
        indexed = await self._listings.indexed(listing)
        return indexed if isinstance(indexed, str) else Searched(source, listing, indexed)

    def result_schema(self, source: Source, tool: Tool) -> Schema | None:
        """A JSON Schema of what the code gets from the tool, or None while that is not known."""
        return self._shapes.result_schema(source.entry, tool)

    def doc(self, source: Source, tool: Tool, full: bool) -> Doc:
        return self._subject(source, tool).doc(FULL if full else SUMMARY)

    async def docs(self, source: Source, tools: Sequence[Tool], full: bool) -> list[Doc]:
        return await asyncio.to_thread(lambda: [self.doc(source, tool, full) for tool in tools])

    async def hit_docs(self, hits: Sequence[Hit], full: bool) -> list[Doc]:
        """Unless `full`, shortened so that they can be printed as they are."""
        if full:
            return await asyncio.to_thread(lambda: [self.doc(*hit, full) for hit in hits])
        return await asyncio.to_thread(lambda: hit_docs([self._subject(*hit) for hit in hits]))

    def checked_arguments(self, source: Source, tool: Tool, given: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments as the server spells them. Raises ArgumentError for a slip."""
        arguments = respelled(tool.spell_arguments(given), tool.input_schema)
        if slip := find_slip(arguments, tool.input_schema):
            signature = self._subject(source, tool).signature(SUMMARY.signature)
            raise ArgumentError(f"{source.entry.name}.{tool.name} was not called. {slip}\n{signature}")
        return arguments

    def learn(
        self,
        source: Source,
        tool: Tool,
        arguments: Mapping[str, Any],
        parts: Sequence[Mapping[str, Any]],
        structured: bool,
    ) -> None:
        """Take in the shape of a successful result: its unwrapped parts, and whether it had structured content."""
        self._shapes.learn(source.entry, tool, arguments, parts, structured)

    def _subject(self, source: Source, tool: Tool) -> Subject:
        if source is SKILLS:
            return SkillSubject(source, tool, None)
        return Subject(source, tool, self.result_schema(source, tool))
