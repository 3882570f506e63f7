import signal
import subprocess

from tests.support.daemon import RUNPYD, eventually

SCRIPT = """\
import asyncio, sys

async def main():
    print(await mcp_demo.echo(message="é"))
    print("careful", file=sys.stderr)

if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
"""


def test_code_comes_from_a_file_an_argument_or_stdin(shared_daemon, tmp_path):
    daemon, script = shared_daemon(), tmp_path / "script.py"
    script.write_bytes(SCRIPT.replace("\n", "\r\n").encode("utf-8-sig"))
    for done in (
        daemon.cli("exec", script),
        daemon.cli("exec", "-c", SCRIPT),
        daemon.cli("exec", "-", input=SCRIPT),
    ):
        assert (done.stdout, done.stderr) == ("é\n", "careful\n")
    script.write_text("import sys; print(__file__, sys.argv)")
    assert daemon.cli("exec", script).stdout == "/workspace/script.py ['script.py']\n"
    assert "cannot be read" in daemon.cli("exec", tmp_path / "missing.py", status=1).stderr
    daemon.cli("exec", script, "-c", "1", status=2)
    assert "`timeout`" in daemon.cli("exec", "--timeout", "0", "-c", "1", status=2).stderr


def test_failures_set_the_status_and_output_is_not_cut(shared_daemon):
    daemon = shared_daemon()
    failed = daemon.cli("exec", "-c", "print('x' * 100_000); 1 / 0", status=1)
    assert failed.stdout == "x" * 100_000 + "\n"
    assert failed.stderr.endswith("ZeroDivisionError: division by zero\n")
    assert "Timed out" in daemon.cli("exec", "--timeout", "0.3", "-c", "while True: pass", status=1).stderr
    eventually(
        lambda: not any(row["name"].startswith("exec-") for row in daemon.ask("sessions.list", all=True))
    )


def test_output_streams_and_ctrl_c_interrupts_the_cell(shared_daemon):
    daemon = shared_daemon()
    code = "kept = 1; print('started')\nwhile True: pass"
    command = [*RUNPYD, "exec", "--session", "ctrl-c", "--timeout", "120", "-c", code]

    def as_in_a_terminal():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(
        command, env=daemon.env, cwd=daemon.project, stdout=subprocess.PIPE, preexec_fn=as_in_a_terminal
    ) as process:
        assert process.stdout.readline() == b"started\n"
        process.send_signal(signal.SIGINT)
    assert daemon.cli("exec", "--session", "ctrl-c", "-c", "kept").stdout == "1\n"
    assert daemon.json("history", "--session", "ctrl-c")[0]["status"] == "cancelled"
