"""Handing out the link that signs a browser in to the dashboard."""

from typing import Any
from urllib.parse import urljoin

from runpyd.server.dashboard.access import TICKET_SECONDS
from runpyd.server.dashboard.gate import PAGE_PATH
from runpyd.server.operations.call import Call


async def link(call: Call) -> dict[str, Any]:
    ticket = call.parts.dashboard_access.issue_ticket(call.caller)
    return {"url": urljoin(call.parts.url, f"{PAGE_PATH}?ticket={ticket}"), "seconds": TICKET_SECONDS}


OPERATIONS = {"dashboard.link": link}
