import toon_format
from hypothesis import given
from hypothesis import strategies as st

from runpyd.sessions.output import Output
from tests.support.strategies import seeded

texts = st.text("aé😀\n", max_size=30).flatmap(lambda text: st.integers(0, 60).map(text.__mul__))


@seeded
@given(texts, texts, st.integers(200, 600))
def test_output_fits_its_limit_and_is_cut_only_when_it_must_be(stdout, stderr, limit):
    output = Output()
    output.streams["stdout"].add(stdout.encode())
    output.streams["stderr"].add(stderr.encode())
    out, err, cut = output.fitted(limit)
    assert len(out) + len(err) <= limit
    assert cut == (len(stdout) + len(stderr) > limit)
    assert "\ufffd" not in out + err
    for shown, whole in ((out, stdout), (err, stderr)):
        head, _, rest = shown.partition("\n[... ")
        assert whole.startswith(head)
        assert whole.endswith(rest.partition(" ...]\n")[2])


def test_long_output_keeps_its_head_and_tail_and_the_rest_can_be_had(shim):
    result = shim.run("for n in range(100_000): print(n)\nraise ValueError('the cause')")
    assert (result["stdout"][:2], result["stdout"][-2:]) == (["0", "1"], ["99998", "99999"])
    assert result.error.endswith("ValueError: the cause")
    assert len(result.text) < 16_200
    assert "runtime.last_output()" in result.notices
    assert shim.value("runtime.last_output().split() == [str(n) for n in range(100_000)]") is True


def test_printed_lines_stream_while_the_cell_runs(shared_daemon):
    for modern in (False, True):
        shim, other = shared_daemon().shim(modern=modern), shared_daemon().shim()
        meet = f"await mcp_demo.meet(group='progress-{modern}', size=2)"
        call = shim.begin(f"print('first')\n{meet}\nprint('second')", timeout=100)
        first = call.progress.get(timeout=100)
        other.ok(meet)
        assert call.result()["stdout"] == ["first", "second"]
        second = call.progress.get_nowait()
        assert (first["message"], second["message"]) == ("first", "second")
        assert first["progress"] < second["progress"]


def test_the_output_mode_and_default_time_out_follow_the_shim(shared_daemon, shim):
    own = shared_daemon().shim(env={"MCP_BRIDGE_OUTPUT_MODE": "toon", "MCP_BRIDGE_TIMEOUT": "0.5"})
    result = own.run("print('a, b'); print(''); print('42')")
    opening, *body, closing = result.text.split("\n")
    assert (opening, closing) == ("```toon", "```")
    assert toon_format.decode("\n".join(body)) == {"status": "success", "stdout": ["a, b", "", "42"]}
    assert "Timed out after 0.5 s" in own.run("await asyncio.sleep(100)").error
    assert own.stderr() == ""
    assert shim.run("await asyncio.sleep(0.6); print('plain')").text == "plain\n"
