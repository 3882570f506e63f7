import json
import uuid

import pytest


@pytest.fixture
def key(shim):
    key = uuid.uuid4().hex
    shim.ok(f"key = {key!r}")
    return key


def test_the_seven_functions(shim, key):
    assert shim.value(
        "memory_exists(key), load_memory(key), load_memory(key, default=5), get_memory_info(key)"
    ) == (
        False,
        None,
        5,
        None,
    )
    shim.ok("save_memory(key, {'steps': ['a']}, metadata={'tags': ['x']})")
    assert shim.value("update_memory(key, lambda old: {'steps': old['steps'] + ['b']})") == {
        "steps": ["a", "b"]
    }
    info = shim.value("runtime.get_memory_info(key)")
    assert (info["key"], info["value"], info["metadata"]) == (key, {"steps": ["a", "b"]}, {"tags": ["x"]})
    assert info["created_at"] < info["updated_at"]
    del info["value"]
    assert info in shim.value("list_memories()")
    assert shim.value("delete_memory(key), delete_memory(key), memory_exists(key)") == (True, False, False)


def test_keys_are_exact(shim, key):
    endings = ["a/b", "a_b", "A_B", "a b", "a_b ", "../a", "é", "e\u0301", "%", "1", "1.0", "x\0y", "x\0z"]
    shim.ok(f"for ending in {endings}: save_memory(key + ending, ending)")
    assert shim.value(f"[load_memory(key + ending) for ending in {endings}]") == endings


def test_values_come_back_as_they_went_in(shim, key):
    values = [None, False, 0, "", "123", "[1]", 10**30, 0.1, "half \ud83d", "\\ud83d", {"a": [{}]}]
    assert (
        shim.value(f"[save_memory(key, value) or load_memory(key, 'missing') for value in {values!a}]")
        == values
    )


@pytest.mark.parametrize("value", ["{1, 2}", "float('nan')", "b'x'", "[object()]", "'x' * 17 * 2**20"])
def test_a_value_that_cannot_be_stored_leaves_the_old_one(shim, key, value):
    shim.ok("save_memory(key, 'old')")
    assert "was left as it is" in shim.fails(f"save_memory(key, {value})")
    assert "was left as it is" in shim.fails(f"update_memory(key, lambda old: {value})")
    assert shim.value("load_memory(key)") == "old"


def test_updates_from_several_editors_are_all_counted(shared_daemon, shim, key):
    editors = [shared_daemon().shim() for _ in range(3)]
    code = f"await mcp_demo.meet(group={key!r}, size=3)\n"
    code += f"for _ in range(100): update_memory({key!r}, lambda n: (n or 0) + 1)"
    calls = [editor.begin(code, timeout=100) for editor in editors]
    assert [call.result().status for call in calls] == ["success"] * 3
    assert shim.value("load_memory(key)") == 300
    for editor in editors:
        editor.close()


def test_record_files_are_imported_once_and_left_in_place(daemon):
    folder = daemon.home / "MCPs/user_tools/memory"
    folder.mkdir(parents=True)
    record = {
        "key": "a/b",
        "value": [1],
        "metadata": {"tag": "old"},
        "created_at": 1.5e9,
        "updated_at": 1.6e9,
    }
    files = {"a_b.json": json.dumps(record), "bare.json": '{"value": 2}', "cut.json": '{"key": "cut", "val'}
    for name, text in files.items():
        (folder / name).write_text(text)

    assert [each["key"] for each in daemon.json("memory")] == ["a/b", "bare"]
    assert daemon.json("memory", "show", "a/b") == record
    assert "cut.json was not imported" in daemon.log()
    daemon.cli("memory", "delete", "bare")
    daemon.cli("exec", "-c", "update_memory('a/b', lambda old: old + [2])")
    daemon.cli("restart")
    assert [(each["key"], each["value"]) for each in daemon.json("memory", "export")] == [("a/b", [1, 2])]
    assert "There is no memory 'bare'" in daemon.cli("memory", "show", "bare", status=1).stderr
    assert {path.name: path.read_text() for path in folder.iterdir()} == files
