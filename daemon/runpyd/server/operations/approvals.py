"""Answering approvals."""

from typing import Any

from runpyd.server.operations.call import Call


async def list_approvals(call: Call) -> list[dict[str, Any]]:
    return call.parts.approvals.pending()


async def approve(call: Call) -> None:
    call.parts.approvals.approve(call.params["id"], call.params["calls"], call.params["session"])


async def deny(call: Call) -> None:
    call.parts.approvals.deny(call.params["id"])


OPERATIONS = {"approvals.list": list_approvals, "approvals.approve": approve, "approvals.deny": deny}
