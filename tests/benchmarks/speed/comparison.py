"""runpyd beside FastMCP's code mode, with the SDK's own client as the floor."""

import asyncio
import contextlib
import functools
import statistics
import time

from tests.benchmarks.speed.contenders import direct
from tests.benchmarks.speed.figures import (
    heading,
    interleaved,
    memory,
    milliseconds,
    number,
    ratio,
    row,
    spread,
)

FLOOR = "Direct SDK"
LOOP = 100
TEN_MB = 10_000_000
FURTHER_EDITORS = 8


def compare(ours, rivals, server, effort):
    everyone = [*ours, *rivals]
    columns = [FLOOR, *(each.name for each in everyone), "Times faster than FastMCP", "Times the floor"]
    heading("Milliseconds: median (p95)", "Work", *columns)

    def report(label, samples):
        theirs = [samples[each.name] for each in rivals if each.name in samples]
        best = min(theirs, key=statistics.median, default=None)
        floor = samples.get(FLOOR)
        row(
            label,
            *(spread(samples[name]) if name in samples else "" for name in columns[:-2]),
            ", ".join(ratio(best, samples[each.name]) for each in ours) if best else "",
            ", ".join(ratio(samples[each.name], floor) for each in ours) if floor else "",
        )

    def cold_start(contender):
        took = first_result(contender, "print(1)")
        if contender in ours:
            contender.daemon.cli("stop")
        return took

    def first_results(sampler, rounds):
        return interleaved({each.name: functools.partial(sampler, each) for each in everyone}, effort(rounds))

    report("First result, cold", first_results(cold_start, 5))
    report("First result of a new editor", first_results(lambda each: first_result(each, "print(1)"), 15))
    report(
        "The same, with a call",
        first_results(lambda each: first_result(each, f"await {each.call('echo', 1)}"), 15),
    )
    with contextlib.ExitStack() as stack:
        timed = stack.enter_context(direct(server))
        editors = {each: stack.enter_context(editor_of(each)) for each in everyone}

        def measure(label, cell, expected, rounds, floor=None, per=1, among=everyone):
            def sample(contender):
                def run():
                    result = contender.run(editors[contender], cell(contender.call))
                    assert result.strip() == str(expected) or expected is None, result[:300]

                return milliseconds(run) / per

            samplers = {each.name: functools.partial(sample, each) for each in among}
            if floor:
                samplers[FLOOR] = lambda: timed(floor) / per
            report(label, interleaved(samplers, effort(rounds), warm_up=2))

        measure("Warm `print(1)`", lambda call: "print(1)", None, 300)
        for label, tool in (("One call in a loop", "echo"), ("The same, of a tool that writes", "store")):
            measure(
                label,
                lambda call, tool=tool: (
                    f"for i in range({LOOP}):\n    last = await {call(tool, 'i')}\nint(last)"
                ),
                LOOP - 1,
                20,
                functools.partial(_loop, tool),
                per=LOOP,
            )
        measure(
            "20 gathered calls of 100 ms",
            lambda call: (
                f"import asyncio\nlen(await asyncio.gather(*[{call('wait', 100)} for _ in range(20)]))"
            ),
            20,
            20,
            lambda call: asyncio.gather(*(call("wait", 100) for _ in range(20))),
        )
        measure(
            "10 MB of text",
            lambda call: f"len(await {call('letters', TEN_MB)})",
            TEN_MB,
            15,
            lambda call: call("letters", TEN_MB),
        )
        measure(
            "10 MB of JSON, parsed",
            lambda call: f"len(await {call('records', TEN_MB)})",
            TEN_MB // 100,
            15,
            lambda call: call("records", TEN_MB),
            among=ours,  # FastMCP hands the code the text.
        )
    for contender in ours:  # What the large results left behind would blur the figure.
        contender.daemon.cli("stop")
    _memory_per_editor(everyone, effort(FURTHER_EDITORS))


async def _loop(tool, call):
    for n in range(LOOP):
        await call(tool, n)


@contextlib.contextmanager
def editor_of(contender):
    editor = contender.open()
    try:
        yield editor
    finally:
        editor.close()
        editor.kill()


def first_result(contender, code):
    """From launching the editor's command, through the handshake and `tools/list`, to the result."""
    began = time.perf_counter()
    with editor_of(contender) as editor:
        editor.request("tools/list").response()
        contender.run(editor, code)
        took = (time.perf_counter() - began) * 1000
        contender.settle()
    return took


def _memory_per_editor(contenders, count):
    heading(f"MB for each of {count} further editors", "Contender", "PSS", "RSS")
    for contender in contenders:
        with contextlib.ExitStack() as stack:
            first = stack.enter_context(editor_of(contender))
            contender.run(first, f"await {contender.call('echo', 1)}")
            contender.settle()
            before = memory(contender.processes([first]))
            further = [stack.enter_context(editor_of(contender)) for _ in range(count)]
            for editor in further:
                contender.run(editor, f"await {contender.call('echo', 1)}")
            contender.settle()
            after = memory(contender.processes([first, *further]))
        row(contender.name, *(number((new - old) / count) for old, new in zip(before, after, strict=True)))
