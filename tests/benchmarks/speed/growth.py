"""Whether time and memory grow faster than the work: each kind of work at a usual size, and at ten times that."""

import contextlib
import re
import statistics
from pathlib import Path

from tests.benchmarks.speed.comparison import editor_of
from tests.benchmarks.speed.contenders import upstream
from tests.benchmarks.speed.figures import heading, memory, milliseconds, number, row

# Label: (the usual size, the cell).
CELLS = {
    "Calls in a loop": (500, "for n in range({}): await mcp_trivial.echo(n=n)"),
    "Gathered calls": (100, "len(await asyncio.gather(*(mcp_trivial.echo(n=n) for n in range({}))))"),
    "Bytes of one JSON result": (1_000_000, "len(await mcp_trivial.records(n={}))"),
    "Lines printed": (20_000, "for n in range({}): print(n)"),
    "Memories saved": (100, "for n in range({}): save_memory(f'key{{n}}', n)"),
}


def growth(ours, effort):
    title = "At the usual size, and at ten times that. Memory is the rise of the daemon's peak."
    heading(title, "Backend", "Work", "Size", "ms", "Ratio", "MB")
    for contender in ours:
        works = {label: (size, _cell(code)) for label, (size, code) in CELLS.items()}
        works["Records made and checkpointed"] = (30_000, _checkpoint)
        works["Tools indexed and searched"] = (500, _tools)
        for label, (usual, work) in works.items():
            sizes = (usual, 10 * usual)
            times, peaks = zip(*(_measure(contender, work, size, effort(5)) for size in sizes), strict=True)
            _report(contender, label, sizes, times, peaks)
        _editors(contender)


def _measure(contender, work, size, rounds):
    """On a new daemon, since a process keeps the memory that it once needed."""
    fresh = contender.another()
    with editor_of(fresh) as editor:
        editor.ok("await mcp_trivial.echo(n=1)")
        fresh.settle()
        before = _peak(fresh)
        times = [work(fresh, editor, size, round) for round in range(rounds)]
        peak = _peak(fresh) - before
    fresh.daemon.cli("stop")
    return statistics.median(times), peak


def _peak(contender):
    status = Path(f"/proc/{contender.daemon.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) * 1024 / 1e6


def _cell(code):
    return lambda contender, editor, size, round: milliseconds(contender.run, editor, code.format(size))


def _checkpoint(contender, editor, size, round):
    # In a new session, since a series of large checkpoints is spaced out on purpose.
    with editor_of(contender) as editor:
        editor.ok("pass")
        contender.settle()
        code = f"rows = [{{'id': n, 'name': f'{round}-{{n}}'}} for n in range({size})]"
        return milliseconds(editor.ok, code) + milliseconds(contender.settle)


def _tools(contender, editor, size, round):
    contender.daemon.configure(wide=upstream(size + round))
    editor.ok("await mcp_wide.echo(n=1)")
    return milliseconds(editor.ok, "await runtime.search_tool_docs('spare tool')")


def _editors(contender):
    fresh, sizes, times, used = contender.another(RUNPYD_MAX_SANDBOXES=40), (3, 30), [], []
    fresh.daemon.start()
    for size in sizes:
        with contextlib.ExitStack() as stack:
            editors = [stack.enter_context(editor_of(fresh))]
            editors[0].ok("await mcp_trivial.echo(n=1)")
            fresh.settle()
            before, took = memory(fresh.processes(editors))[0], 0

            def join(editors=editors, stack=stack):
                editors.append(stack.enter_context(editor_of(fresh)))
                editors[-1].ok("await mcp_trivial.echo(n=1)")

            for _ in range(size):
                took += milliseconds(join)
                fresh.settle()
            times.append(took)
            used.append(memory(fresh.processes(editors))[0] - before)
    fresh.daemon.cli("stop")
    _report(contender, "Editors (PSS of all processes)", sizes, times, used)


def _report(contender, label, sizes, times, megabytes):
    columns = sizes, times, [times[1] / times[0]], megabytes
    row(contender.name, label, *(" → ".join(map(number, each)) for each in columns))
