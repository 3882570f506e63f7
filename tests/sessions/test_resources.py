"""Servers' resources and prompts, from the sandbox."""

from tests.support.daemon import npm_server, python_server


def test_they_are_listed_and_read_within_the_calls_servers_and_the_policy(daemon):
    library = python_server("library")
    daemon.configure(library=library, vault=library, odd=python_server("odd"))
    daemon.write_settings('[policy]\ndefault = "read-only"\ndeny = ["vault/*"]\n')
    shim = daemon.shim()
    for call in ("(await runtime.{}({}))", "runtime.{}_sync({})"):

        def value(helper, arguments, then="", call=call):
            return shim.value(call.format(helper, f"'library', {arguments}") + then)

        assert value("list_resources", "", "[0].uri") == "docs://settings"
        assert value("list_resource_templates", "", "[0].uriTemplate") == "docs://bytes/{count}"
        assert value("read_resource", "'docs://settings'") == '{"a": 1}'
        assert value("read_resource", "'docs://bytes/256'", ".data") == bytes(range(256))
        assert value("list_prompts", "", "[0].name") == "review"
        assert value("get_prompt", "'review', {'topic': 'it', 'depth': 2}", ".messages") == [
            {"role": "user", "content": "Review it to depth 2"}
        ]
        for helper, rest in (
            ("list_resources", ""),
            ("read_resource", "'docs://settings'"),
            ("get_prompt", "'x'"),
        ):
            assert "is not among" in shim.fails(call.format(helper, f"'library', {rest}"), servers=["odd"])
            assert "is denied" in shim.fails(call.format(helper, f"'vault', {rest}"))

    assert "Server 'library' answered with an error" in shim.fails(
        "runtime.read_resource_sync('library', 'no://')"
    )
    assert "`uri` must be str" in shim.fails("runtime.read_resource_sync('library', 7)")
    assert shim.value("runtime.list_resources_sync('odd'), runtime.list_prompts_sync('odd')") == ([], [])
    assert "offers no prompts" in shim.fails("runtime.get_prompt_sync('odd', 'review')")


def test_every_page_is_read_and_odd_entries_cost_only_themselves(daemon):
    daemon.configure(paged=python_server("library", "paged"), everything=npm_server("everything"))
    shim = daemon.shim()
    assert shim.value("[each.uri for each in await runtime.list_resources('paged')]") == [
        "page:0",
        "page:1",
        "page:2",
    ]
    assert "pages without end" in shim.run("await runtime.list_prompts('paged')").notices
    assert shim.value("text, blob = await runtime.read_resource('paged', 'page:0'); text, blob.data") == (
        "one",
        b"\0\1",
    )
    (image,) = shim.run("(await runtime.get_prompt('paged', 'p0')).messages[0].content").images
    assert (image["mimeType"], image["data"]) == ("image/gif", "AAE=")

    first = "(await runtime.list_resources('everything'))[0].uri"
    assert shim.value(f"await runtime.read_resource('everything', {first})").startswith("#")
    assert "simple prompt" in shim.value(
        "runtime.get_prompt_sync('everything', 'simple-prompt').messages[0].content"
    )
