"""Getting a job to run and keeping it running, without leaving behind a slice that nobody asked to keep.

`watch` acts at once. Without it, each worker's guard takes over ten minutes after the command has ended: it restarts a
crash three times, waits out an outage, and otherwise deletes the slice. If the launcher is killed while its request is
queued, the slice's startup script deletes it after an hour without a guard, or `--max_silence` if that is longer.
`--keep`, or a `--create_flag` with metadata of your own, leaves that script out.
"""

import contextlib
import math
import time
from pathlib import Path

import workers
from cloud import ACTIVE, ENDED, FAILED, Slice
from messages import Abandoned, CloudError, Overdue, UserError, say
from record import STEADY, Job, Record

_SILENT_POLLS = 10  # so many in a row, and a slice that Google calls active is taken for broken
_LOG_LINES = 20


def bring_up(tpu: Slice, job: Job, archive: Path, *, replace: bool) -> None:
    """Starts the job on the slice or, with `replace`, on a new one, which is deleted again if that fails."""
    while True:
        if replace:
            tpu.delete()
        granted = False
        try:
            if replace:
                say(f"Asking for {tpu.name}, a {job.order.accelerator} in {tpu.zone}.")
                tpu.create(job.order, workers.startup_script(tpu, job))
            granted = tpu.wait_until_granted(job.check_deadline)
            if granted and _deploy_unless_preempted(tpu, job, archive):
                return
        except BaseException as error:  # Ctrl-C too: a request left in the queue would be granted later, and billed
            if isinstance(error, Overdue) or (replace and not (granted and job.keep)):
                _delete(tpu)
            raise
        say(f"{tpu.name} was preempted before the command started.")
        replace = True


def watch(tpu: Slice, job: Job, record: Record, max_restarts: int) -> None:
    """Returns when the command has finished. Ctrl-C leaves a command that is running as it is."""
    try:
        _keep_running(tpu, job, record, max_restarts)
    except Overdue:
        with contextlib.suppress(CloudError):
            workers.stop(tpu)
        _delete(tpu)
        raise
    except (UserError, CloudError):
        if not job.keep:
            _delete(tpu)
        raise
    say("The command has finished.")
    if not job.keep:
        _delete(tpu)


def _keep_running(tpu: Slice, job: Job, record: Record, max_restarts: int) -> None:
    failures = silent_polls = 0
    replace = False
    outage = _Outage(job.max_outage)
    while True:
        try:
            state = tpu.state()
        except CloudError as error:  # most likely this machine's network, which the run does not need
            say(f"{error}\nTrying again.")
            time.sleep(tpu.poll)
            continue
        statuses = _statuses_if_reachable(tpu) if state == ACTIVE and not replace else None
        if not record.has_job():
            raise Abandoned("The command was stopped, or its slice deleted, from another terminal.")
        if state in (None, *ENDED) and not (tpu.preempted or replace):
            logs = f" If it deleted itself, {job.logs} says why." if job.logs else ""
            raise Abandoned(f"{tpu.name} was deleted. Use start to resume.{logs}")
        if set((statuses or {}).values()) != {workers.FINISHED}:
            job.check_deadline()
        silent_polls = silent_polls + 1 if statuses is None and state == ACTIVE else 0
        ended = set((statuses or {}).values()) - {workers.RUNNING, workers.FINISHED}
        trouble = None
        try:
            if (tpu.preempted or state == FAILED) and not replace:
                say(f"{tpu.name} was preempted." if tpu.preempted else f"{tpu.name} failed: {tpu.failure}")
                failures, replace = 0, True  # a preemption can look like a crash at first
            if replace:
                bring_up(tpu, job, record.archive, replace=True)
                replace = False
            elif silent_polls >= _SILENT_POLLS:
                trouble, replace = "The workers do not answer.", True
            elif ended:
                trouble = _wind_down(tpu, ended, outage)
                if not outage.too_long and (not trouble or failures < max_restarts):
                    _restart(tpu, job, record, ended)
            elif statuses is not None and workers.RUNNING not in statuses.values():
                return _show_logs(tpu)
        except CloudError as error:
            trouble = str(error)
        if outage.too_long:
            raise CloudError("The outage has lasted longer than --max_outage. Use start once it is over.")
        if trouble:
            if (failures := failures + 1) > max_restarts:
                raise CloudError(f"{trouble}\nGiving up after {max_restarts} restarts.")
            say(f"{trouble} That is failure {failures}; {max_restarts} are tolerated.")
        time.sleep(tpu.poll)


class _Outage:
    """Times a row of starts that each end because a bucket or a server does not answer."""

    def __init__(self, limit: float) -> None:
        self._limit, self._began, self._last = limit, -math.inf, -math.inf
        self.too_long = False

    def note(self) -> None:
        now = time.monotonic()
        if now - self._last > STEADY:
            self._began = now
        self._last, self.too_long = now, now - self._began > self._limit


def _wind_down(tpu: Slice, ended: set[str], outage: _Outage) -> str | None:
    """Ends the command on the other workers too. Returns the trouble, or None for SIGTERM or an outage."""
    workers.stop(tpu)
    _show_logs(tpu)
    statuses = set(workers.statuses(tpu).values())
    if workers.OUTAGE in statuses:  # whatever the others made of that worker's leaving
        say("A bucket or a server does not answer. The slice stays.")
        outage.note()
        return None
    if workers.MISTAKE in statuses:
        raise UserError("The command refused to go on: see its log above. Mend that and use start again.")
    if workers.HUNG in statuses:
        return "The command made no progress for --max_silence."
    return None if workers.TERMINATED in ended else f"The command crashed ({', '.join(sorted(ended))})."


def _restart(tpu: Slice, job: Job, record: Record, ended: set[str]) -> None:
    if not record.has_job():  # stopped while the workers wound down
        return
    say("Starting the command again.")
    if workers.IDLE in ended:  # a repaired worker comes back with an empty disk
        workers.deploy(tpu, job, record.archive)
    else:
        workers.start(tpu)


def _deploy_unless_preempted(tpu: Slice, job: Job, archive: Path) -> bool:
    try:
        workers.deploy(tpu, job, archive)
    except CloudError:
        if tpu.state() and tpu.preempted:
            return False
        raise
    return True


def _statuses_if_reachable(tpu: Slice) -> dict[str, str] | None:
    try:
        return workers.statuses(tpu, watching=True)
    except CloudError as error:
        say(str(error))
        return None


def _show_logs(tpu: Slice) -> None:
    with contextlib.suppress(CloudError):
        workers.show_logs(tpu, _LOG_LINES)


def _delete(tpu: Slice) -> None:
    if tpu.exists:
        say(f"Deleting {tpu.name}.")
        tpu.delete()
