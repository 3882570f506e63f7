import asyncio

import pytest

from runpyd.sessions import fairness
from runpyd.sessions.run import Run, RunRequest


class Clock:
    now = 0.0

    def monotonic(self):
        return self.now


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(fairness, "time", clock := Clock())
    monkeypatch.setattr(fairness, "_SHORT_SECONDS", 100)
    return clock


def entered(rules):
    rules.enter(run := Run(RunRequest("pass", 30), None, 30))
    return run


async def waits(rules, run):
    task = asyncio.create_task(rules.give_way(run))
    await asyncio.sleep(0)
    return None if task.done() else task


async def test_a_long_run_waits_for_a_short_one_but_not_for_all_of_its_time(clock):
    rules = fairness.Fairness()
    long = entered(rules)
    clock.now = 200
    assert not await waits(rules, long)
    short = entered(rules)
    assert not await waits(rules, short)
    waiting = await waits(rules, long)
    assert waiting
    clock.now = 2000
    short.finished.set_result(None)
    await waiting
    entered(rules)
    assert not await waits(rules, long)
