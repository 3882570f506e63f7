"""The process that runs the user's code: one job at a time, on the main thread."""

import os
import sys
import threading
import traceback
from typing import Any, NoReturn

from runpyd_runtime import packages
from runpyd_runtime.api import display, imports, skills, viewers
from runpyd_runtime.checkpoint.restore import restore
from runpyd_runtime.checkpoint.snapshots import Snapshots
from runpyd_runtime.limits import prefer_for_oom_kill
from runpyd_runtime.link import host
from runpyd_runtime.namespace import Namespace
from runpyd_runtime.runner import Runner
from runpyd_runtime.streams import Streams
from runpyd_runtime.wire import OUT_OF_MEMORY_STATUS, Kind


def main(
    control_in: int,
    control_out: int,
    stdout: int,
    stderr: int,
    saves: int,
    *,
    fallbacks: list[str],
    memory_limit: int,
) -> NoReturn:
    status = 1
    try:
        _prepare_interpreter(fallbacks)
        namespace = Namespace()
        runner = Runner(namespace, Streams(stdout, stderr), memory_limit)
        host.open(control_in, control_out)
        host.send(
            Kind.READY, {"python": sys.version.split()[0], "fallbacks": fallbacks, **packages.describe()}
        )
        _serve(namespace, runner, Snapshots(namespace, saves))
    except MemoryError:
        status = OUT_OF_MEMORY_STATUS
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


def _prepare_interpreter(fallbacks: list[str]) -> None:
    prefer_for_oom_kill(500)
    if "memory" in fallbacks:
        # RLIMIT_DATA counts whole stacks, used or not: at the usual 8 MiB, 64 threads would take it all.
        threading.stack_size(2 * 2**20)
    sys.argv = ["<cell>"]
    sys.dont_write_bytecode = True
    # Last, so that a file named like a standard module cannot break the kernel.
    sys.path.append(os.getcwd())
    imports.install()
    viewers.install()
    if sys.version_info >= (3, 14):
        import multiprocessing

        # Only a forked child knows the functions that cells defined.
        multiprocessing.set_start_method("fork")


def _serve(namespace: Namespace, runner: Runner, snapshots: Snapshots) -> NoReturn:
    reported_names: list[str] = []
    while True:
        job = host.jobs.get()
        body = job.body()
        if job.kind is Kind.CHECKPOINT:
            snapshots.start(body["id"], body["known"])
            continue
        if job.kind is Kind.FILES or "script" in body:
            _serve_script(job.kind, body, job.blob)
            continue
        if "servers" in body:
            namespace.set_servers(body["servers"], body.get("private", False))
        if "skills" in body:
            namespace.set_skills(body["skills"])
        packages.use(body.get("packages", []))
        outcome: dict[str, Any]
        if job.kind is Kind.RUN:
            if file := body.get("file"):
                sys.argv = [file]
                namespace.values["__file__"] = os.path.abspath(file)
            outcome = runner.run(body["cell"], body["code"])
            display.close_shown_figures()
        else:
            with skills.restoring():
                outcome = restore(namespace, body["root"], body["skip"])
        if (names := list(namespace.user_values())) != reported_names:
            outcome["names"] = reported_names = names
        runner.streams.flush()
        host.send(Kind.DONE, outcome)


def _serve_script(kind: Kind, body: dict[str, Any], blob: bytes) -> None:
    from runpyd_runtime import script  # Most sandboxes serve a session, and never need it.

    if kind is Kind.FILES:
        script.store(body["entries"], blob)
    else:
        packages.use(body.get("packages", []))
        host.send(Kind.DONE, script.run(body["script"]))
