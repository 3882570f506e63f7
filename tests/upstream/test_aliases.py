import keyword

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runpyd.upstream.aliases import server_aliases, tool_aliases
from runpyd.upstream.tools import Toolset
from tests.support.strategies import seeded

names = st.lists(
    st.text("aA_-.2 查", min_size=1, max_size=4) | st.sampled_from(["if", "servers"]), unique=True
)


@seeded
@given(names)
def test_every_tool_gets_its_own_usable_alias_whatever_the_order(tools):
    aliases = tool_aliases(tools)
    assert aliases == tool_aliases(reversed(tools))
    assert len(set(aliases.values())) == len(tools)
    assert all(alias.isidentifier() and not keyword.iskeyword(alias) for alias in aliases.values())
    toolset = Toolset([{"name": name} for name in tools])
    assert all(toolset.find(name).name == name == toolset.find(aliases[name]).name for name in tools)


@seeded
@given(names)
def test_every_server_gets_its_own_variable(servers):
    variables = {f"mcp_{alias}" for alias in server_aliases(servers).values()}
    assert len(variables) == len(servers)
    assert all(variable.isidentifier() and variable != "mcp_servers" for variable in variables)


@pytest.mark.parametrize(
    ("name", "alias"),
    [
        ("get-sum", "get_sum"),
        ("readFile", "readfile"),
        ("a - b", "a_b"),
        ("2fa", "_2fa"),
        ("import", "import_"),
    ],
)
def test_spellings(name, alias):
    assert tool_aliases([name]) == {name: alias}


@pytest.mark.parametrize(
    ("name", "annotations", "writes"),
    [
        ("list_issues", {}, False),
        ("git_getIssue", {}, False),
        ("rotate_log", {}, True),
        ("share_read_access", {}, True),
        ("git_log", {}, False),
        ("log_event", {}, True),
        ("get_or_create", {}, True),
        ("query", {}, True),
        ("find_and_fix", {}, True),
        ("search_and_fetch", {}, False),
        ("frobnicate", {}, True),
        ("frobnicate", {"readOnlyHint": True}, False),
        ("get_lock", {"readOnlyHint": False}, True),
    ],
)
def test_a_tool_writes_unless_it_is_known_to_read(name, annotations, writes):
    others = [{"name": "git_add"}, {"name": "git_reset"}]
    assert Toolset([{"name": name, "annotations": annotations}, *others]).find(name).writes is writes
