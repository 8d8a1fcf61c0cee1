from contextlib import closing

import pytest

from replaybox.core.errors import LimitError, SandboxError
from replaybox.jobs.model import InputFile, Inputs, Spec
from replaybox.jobs.queue import FairQueue, Ticket
from replaybox.jobs.service import Service
from replaybox.settings import Settings


def quiet(*_, **__):
    pass


def entered(queue, owners):
    started = []
    for owner in owners:
        queue.enter(Ticket(owner, started.append))
    return started


def test_callers_take_turns_however_many_one_has_queued():
    queue = FairQueue(1, 1, 100)
    started = entered(queue, "aaaaaabbc")
    for ticket in started:
        queue.leave(ticket)
    assert "".join(ticket.owner for ticket in started) == "abcabaaaa"


def test_a_caller_at_its_limit_leaves_slots_to_the_rest():
    queue = FairQueue(4, 2, 1)
    assert [ticket.owner for ticket in entered(queue, "aaab")] == ["a", "a", "b"]
    assert queue.counts() == (1, 3)
    queue.require_room("b")
    with pytest.raises(LimitError, match="QUEUED_PER_CALLER"):
        queue.require_room("a")


def test_jobs_and_slots_share_limits_that_spare_a_retry_and_that_a_cancel_frees():
    settings = Settings(workers=1, queued_per_caller=1)
    request = Spec(roots=["/app"]), Inputs([InputFile(b"s.jsonl", [])])
    with closing(Service(settings, quiet, embedded=True)) as service, service.runner.slot("ann"):
        jobs, runner = service.recoveries, service.runner
        job = jobs.create("ann", *request, "once").job
        assert jobs.create("ann", *request, "once").job.id == job.id
        with pytest.raises(LimitError):
            jobs.create("ann", *request)
        with pytest.raises(LimitError), runner.slot("ann"):
            pass
        with pytest.raises(SandboxError), runner.slot("bob", wanted=lambda: False):
            pass
        jobs.cancel("ann", job.id)
        assert runner.counts() == (0, 1)
        jobs.create("ann", *request)
        assert len(jobs.page("ann", None, 9)) == 2
