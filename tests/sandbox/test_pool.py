import socket

import psutil

from tests.support.daemon import eventually


def sandboxes(daemon):
    return daemon.json("status")["sandboxes"]


def test_the_pool_refills_and_rests_when_idle(new_daemon):
    daemon = new_daemon(RUNPYD_POOL_SIZE=2, MCP_BRIDGE_RUNTIME_IDLE_TIMEOUT=2)
    shim = daemon.shim()
    busy = shim.begin("kept = 7; print('started'); await asyncio.sleep(100)", timeout=100).wait_for_line(
        "started"
    )
    eventually(lambda: sandboxes(daemon) == {"warm": 2, "in_use": 1, "starting": 0, "max": 40})
    busy.cancel()
    eventually(lambda: not psutil.Process(daemon.pid).children())
    result = shim.run("kept")
    assert result["stdout"] == ["7"]
    assert "restored" in result.notices


def test_at_the_cap_an_idle_session_gives_way_and_a_busy_one_does_not(new_daemon):
    daemon = new_daemon(RUNPYD_MAX_SANDBOXES=1, RUNPYD_SANDBOX_WAIT=8)
    first, second = daemon.shim(), daemon.shim()
    first.ok("owner = 'first'")
    second.ok("owner = 'second'")
    assert first.value("owner") == "first"

    busy = first.begin("print('started'); await asyncio.sleep(100)", timeout=100).wait_for_line("started")
    assert "raise RUNPYD_MAX_SANDBOXES" in second.fails("owner")
    assert sandboxes(daemon) == {"warm": 0, "in_use": 1, "starting": 0, "max": 1}
    waiting = second.begin("owner")
    busy.cancel()
    assert waiting.result()["stdout"] == ["'second'"]


def test_a_warm_sandbox_that_died_is_replaced(daemon):
    daemon.start()
    eventually(lambda: sandboxes(daemon)["warm"] == 1)
    (warm,) = psutil.Process(daemon.pid).children()
    warm.children()[0].kill()
    eventually(lambda: [each for each in psutil.Process(daemon.pid).children() if each != warm])
    assert daemon.shim().value("1 + 1") == 2


def test_without_an_engine_bubblewrap_takes_over(new_daemon):
    daemon = new_daemon(RUNPYD_RUNTIME="", RUNPYD_POOL_SIZE=0)
    assert daemon.shim().value("1 + 1") == 2
    status = daemon.json("status")
    assert (status["backend"], list(status["passed_over"])) == ("bubblewrap", ["podman", "docker"])


def test_with_no_sandbox_the_shim_still_answers_and_the_call_says_why(new_daemon, tmp_path):
    shim = new_daemon(RUNPYD_RUNTIME="docker").shim()
    assert shim.request("tools/list").response()["result"]["tools"][0]["name"] == "run_python"
    error = shim.fails(f"open({str(tmp_path / 'escaped')!r}, 'w')")
    assert "No sandbox is available" in error
    assert "no-docker.sock" in error
    assert not (tmp_path / "escaped").exists()


def test_while_an_image_is_pulled_the_shim_answers_and_the_call_says_so(new_daemon, backend_env):
    # A registry that accepts connections and never answers.
    with socket.create_server(("127.0.0.1", 0)) as registry:
        image = f"127.0.0.1:{registry.getsockname()[1]}/slow:1"
        shim = new_daemon(**backend_env("docker") | {"RUNPYD_IMAGE": image}, RUNPYD_SANDBOX_WAIT=4).shim()
        assert shim.request("tools/list").response()["result"]["tools"]
        call = shim.begin("1")
        assert image in call.progress.get(timeout=60)["message"]
        assert "not ready yet" in call.result().error
