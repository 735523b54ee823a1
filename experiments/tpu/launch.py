"""Run a socialjax command on a Cloud TPU slice. docs/tpu.md is the manual.

python experiments/tpu/launch.py start r1 --project=PROJECT --zone=us-west4-a --tpu=v5e-16 --spot -- \\
    train --config=social_r1:qwen3-4b --workdir=gs://BUCKET/r1
python experiments/tpu/launch.py watch r1
"""

import argparse
import contextlib
import re
import shlex
import signal
import sys
import time
from collections.abc import Callable, Sequence

import bundle
import cloud
import preflight
import supervise
import workers
from cloud import Slice
from messages import Abandoned, CloudError, Overdue, UserError, say
from record import MAX_OUTAGE, MAX_SILENCE, Job, Record


def start(args: argparse.Namespace, tpu: Slice, record: Record) -> None:
    """Check the command after --, create the slice if there is none, install this checkout and start the command."""
    order = cloud.order(args.tpu, args.spot, args.runtime, args.create_flag)
    command = args.command[1:] if args.command[:1] == ["socialjax"] else args.command
    contents = bundle.gather(command, args.upload)
    variables = bundle.variable_names(args.env)
    bundle.environment(variables)  # what is wrong or missing is found before anything is billed
    needs = preflight.needs(command, order.devices, args.python)
    contents, job = contents.with_inputs(needs.inputs), _job(args, order, needs, variables, contents.workdir)
    if tpu.dry_run:
        tpu.exists = False
    state = tpu.state()
    usable = state not in (None, cloud.FAILED, *cloud.ENDED)
    if usable and tpu.accelerator not in (None, order.accelerator):
        raise UserError(f"{tpu.name} is a {tpu.accelerator}. Delete it, or choose another name.")
    if state == cloud.ACTIVE and workers.RUNNING in workers.statuses(tpu).values():
        raise UserError(f"A command is running on {tpu.name}. Use stop first, or choose another name.")
    say(f"Command: socialjax {shlex.join(contents.arguments)}")
    say(f"Files: {', '.join(['this checkout', *map(str, contents.files.values())])}")
    say(f"Extras: {', '.join(['tpu', *job.extras])}")
    say(f"Variables: {', '.join(job.variables) or 'none'}")
    if not tpu.dry_run:
        record.save(tpu.zone, tpu.project, job, contents)
    supervise.bring_up(tpu, job, record.archive, replace=not usable)
    if not tpu.dry_run:
        say(f"Started. To resume after preemption: {_invocation('watch', tpu)}")


def _job(args: argparse.Namespace, order: cloud.Order, needs: preflight.Needs, given: list[str], workdir: str) -> Job:
    extras = sorted({*needs.extras, *args.extra})
    variables = given + needs.variables + (bundle.wandb_variables() if "wandb" in needs.extras else [])
    return Job(
        order,
        sorted(set(variables)),
        started=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        keep=args.keep,
        extras=extras,
        logs=f"{workdir.rstrip('/')}-logs" if workdir.startswith("gs://") else "",
        deadline=args.deadline and time.time() + args.deadline,
        max_silence=args.max_silence,
        max_outage=args.max_outage,
    )


def watch(args: argparse.Namespace, tpu: Slice, record: Record) -> None:
    """Resume the command after a preemption or a crash, and delete the slice when the command is over."""
    job = record.job()
    bundle.environment(job.variables)  # finds a missing one now, and not at the first preemption
    supervise.watch(tpu, job, record, args.max_restarts)


def status(_args: argparse.Namespace, tpu: Slice, _record: Record) -> None:
    """Show the state of the slice, and of the command on each worker."""
    state = tpu.state()
    if not tpu.dry_run:
        print(f"{tpu.name}: {state or 'there is no such slice'}", flush=True)
    if state == cloud.ACTIVE:
        for worker, doing in workers.statuses(tpu).items():
            print(f"{worker}: {doing}")


def logs(args: argparse.Namespace, tpu: Slice, _record: Record) -> None:
    """Show the end of each worker's log."""
    _require_active(tpu)
    workers.show_logs(tpu, args.lines, args.follow)


def stop(_args: argparse.Namespace, tpu: Slice, record: Record) -> None:
    """Have the command save a checkpoint and exit. The slice stays."""
    _require_active(tpu)
    if not tpu.dry_run:
        record.drop_job()  # first, or a watch would start it again
    workers.stop(tpu, for_good=True)


def delete(_args: argparse.Namespace, tpu: Slice, record: Record) -> None:
    """Delete the slice at once, whatever runs on it."""
    if not tpu.dry_run:
        record.drop_job()
    if tpu.state() is None:
        say(f"There is no {tpu.name} in {tpu.zone} of {tpu.project}.")
    else:
        tpu.delete()


def main(argv: Sequence[str]) -> int:
    args = _parse(argv)
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, signal.default_int_handler)  # so that a half-made slice is deleted, as on Ctrl-C
    try:
        _run(args)
    except (UserError, OSError, CloudError, Abandoned, Overdue) as error:
        say(f"error: {error}")
        return 1 if isinstance(error, CloudError | Abandoned | Overdue) else 2
    except KeyboardInterrupt:
        return 130
    return 0


def _run(args: argparse.Namespace) -> None:
    if not re.fullmatch(r"[a-z]([a-z0-9-]{0,61}[a-z0-9])?", args.name):
        raise UserError(f"{args.name!r} cannot name a slice. Use small letters, digits and hyphens; a letter first.")
    if args.command and args.run is not start:
        raise UserError("Only start takes a command after --. Leave it out.")
    record = Record(args.name)
    tpu = Slice(args.name, *record.place(args.zone, args.project), args.poll, args.dry_run)
    with record.locked() if args.run in (start, watch) and not args.dry_run else contextlib.nullcontext():
        try:
            args.run(args, tpu, record)
        finally:
            if args.run not in (status, logs) and not args.dry_run:
                if tpu.exists:
                    say(f"{tpu.name} remains, and is billed while it is active: {_invocation('delete', tpu)}")
                elif tpu.exists is False:
                    record.forget()


def _require_active(tpu: Slice) -> None:
    if (state := tpu.state()) != cloud.ACTIVE:
        raise UserError(f"{tpu.name} has no workers: it is {state or 'not there'}. Use start, or watch to resume.")


def _invocation(command: str, tpu: Slice) -> str:
    return shlex.join(["python", sys.argv[0], command, tpu.name, f"--zone={tpu.zone}", f"--project={tpu.project}"])


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(run: Callable[..., None]) -> Callable[..., object]:
        sub = commands.add_parser(run.__name__, help=run.__doc__, description=run.__doc__, allow_abbrev=False)
        sub.set_defaults(run=run)
        sub.add_argument("name", help="of the slice")
        sub.add_argument("--zone", help="remembered from start")
        sub.add_argument("--project", help="remembered from start")
        sub.add_argument("--poll", type=seconds, default=30.0, help="seconds between looks at the slice (default: 30)")
        sub.add_argument("--dry_run", action="store_true", help="print the gcloud commands and run none")
        return sub.add_argument

    add = command(start)
    add("--tpu", required=True, help="such as v5e-16 or v6e-8")
    add("--spot", action="store_true", help="cheaper, and may be preempted")
    add("--runtime", help="the TPU software version (default: Google's for JAX on that generation)")
    add("--keep", action="store_true", help="keep the slice when the command ends or cannot start")
    add("--deadline", type=hours, metavar="HOURS", help="from now; then the command saves and the slice is deleted")
    add("--max_silence", type=hours, default=MAX_SILENCE, metavar="HOURS", help="with no progress: a hang (default: 1)")
    add("--max_outage", type=hours, default=MAX_OUTAGE, metavar="HOURS", help="of a bucket or a server (default: 6)")
    add("--extra", action="append", default=[], choices=preflight.extras(), help="besides those that the config needs")
    add("--python", help="the one here that has socialjax's dependencies (default: this one, or the checkout's .venv)")
    add("--upload", action="append", default=[], metavar="PATH", help="a file or folder that the command does not name")
    add("--env", action="append", default=[], metavar="NAME", help="a variable to pass on, besides the usual keys")
    add("--create_flag", action="append", default=[], metavar="FLAG", help="for gcloud, as in --create_flag=--reserved")
    command(watch)("--max_restarts", type=count, default=3, help="after crashes, between preemptions (default: 3)")
    command(status)
    add = command(logs)
    add("--lines", type=count, default=50, help="of each worker (default: 50)")
    add("--follow", action="store_true", help="go on printing until Ctrl-C")
    command(stop)
    command(delete)

    split = argv.index("--") if "--" in argv else len(argv)
    return parser.parse_args(argv[:split], argparse.Namespace(command=argv[split + 1 :]))


def count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"give a whole number from 0 up, not {text!r}")
    return int(text)


def hours(text: str) -> float:
    """In seconds."""
    if not 0 < float(text) < 1e5:
        raise argparse.ArgumentTypeError(f"give a number of hours above 0, such as 12 or 0.5, not {text}")
    return float(text) * 3600


def seconds(text: str) -> float:
    if not 0 < float(text) <= 3600:
        raise argparse.ArgumentTypeError(f"give more than 0 and at most 3600 seconds, not {text}")
    return float(text)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
