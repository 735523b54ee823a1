"""A Cloud TPU slice, as a queued resource with one node of the same name. Every call to gcloud is here."""

import dataclasses
import json
import re
import shlex
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from messages import Abandoned, CloudError, UserError, say

ACTIVE, FAILED = "ACTIVE", "FAILED"
ENDED = ("SUSPENDING", "SUSPENDED", "DELETING")

# https://cloud.google.com/tpu/docs/runtimes
_RUNTIMES = {
    "v4": "tpu-ubuntu2204-base",
    "v5litepod": "v2-alpha-tpuv5-lite",
    "v5p": "v2-alpha-tpuv5",
    "v6e": "v2-alpha-tpuv6e",
}
_BUSY = ("CREATING", "PROVISIONING", "SUSPENDING", "DELETING")  # Google refuses a deletion until these pass
_FAILED_CALLS = 10
# Without these, a connection to a preempted worker hangs for hours.
_SSH_OPTIONS = ("-oConnectTimeout=30", "-oServerAliveInterval=30")


@dataclasses.dataclass(frozen=True)
class Order:
    """What to ask Google for, the first time and after each preemption."""

    accelerator: str
    flags: list[str]

    @property
    def devices(self) -> int:
        """As JAX counts them. The names of v4 and v5p count cores, of which two make a device."""
        generation, _, size = self.accelerator.partition("-")
        return int(size) // 2 if generation in ("v4", "v5p") else int(size)


def order(tpu: str, spot: bool, runtime: str | None, more_flags: Sequence[str]) -> Order:
    accelerator = tpu.replace("v5e-", "v5litepod-")
    match = re.fullmatch(r"(\w+)-[1-9]\d*", accelerator)
    if not match or not (runtime := runtime or _RUNTIMES.get(match[1])):
        raise UserError(f"--tpu={tpu} is not known. Write v4-N, v5e-N, v5p-N or v6e-N, or add --runtime for another.")
    return Order(accelerator, [f"--runtime-version={runtime}", *(["--spot"] if spot else []), *more_flags])


@dataclasses.dataclass
class Slice:
    name: str
    zone: str
    project: str
    poll: float  # seconds
    dry_run: bool
    exists: bool | None = None  # as last seen; None before the first look
    preempted: bool = False  # a deletion passes through the same states
    accelerator: str | None = None
    failure: str = ""  # Google's reason for the state FAILED

    def state(self) -> str | None:
        """None if there is no such slice. It lists, since a failed `describe` could mean either none or no network."""
        listing = self._gcloud("queued-resources", "list", "--format=json")
        if self.dry_run:
            return None if self.exists is False else ACTIVE
        found = [resource for resource in json.loads(listing) if resource["name"].rpartition("/")[2] == self.name]
        self.exists, self.preempted = bool(found), False
        if not found:
            return None
        status = found[0]["state"]
        self.accelerator = found[0]["tpu"]["nodeSpec"][0]["node"].get("acceleratorType")
        self.failure = status.get("failedData", {}).get("error", {}).get("message", "no reason was given")
        self.preempted = status["state"] in ("SUSPENDING", "SUSPENDED") and status.get("stateInitiator") != "USER"
        return status["state"]

    def create(self, order: Order, startup_script: str) -> None:
        self.exists = True  # even a call that fails may leave a request behind
        flags = [f"--node-id={self.name}", f"--accelerator-type={order.accelerator}", *order.flags]
        if startup_script and not any(flag.startswith("--metadata") for flag in flags):  # gcloud takes it only once
            flags.append(f"--metadata=startup-script={startup_script}")
        self._gcloud("queued-resources", "create", self.name, *flags)

    def wait_until_granted(self, check_deadline: Callable[[], None]) -> bool:
        """False if it was preempted before it could be used."""
        shown = None
        while (state := self._state_despite_outages()) != ACTIVE and not self.preempted:
            check_deadline()
            if state == FAILED:
                raise CloudError(f"Google could not create {self.name}: {self.failure}")
            if state in (None, *ENDED):
                raise Abandoned(f"{self.name} was deleted.")
            if state != shown:
                say(f"{self.name} is {(shown := state)}.")
            time.sleep(self.poll)
        return state == ACTIVE

    def delete(self) -> None:
        """Returns only once Google no longer lists the slice."""
        refusals = 0
        shown = None
        while (state := self._state_despite_outages()) is not None:
            if state not in _BUSY:
                try:
                    self._gcloud("queued-resources", "delete", self.name, "--force")
                    self.exists = False
                    continue
                except CloudError:
                    if (refusals := refusals + 1) == _FAILED_CALLS:
                        raise
            elif state != shown:
                say(f"Waiting to delete {self.name}, which is {(shown := state)}.")
            time.sleep(self.poll)

    def ssh(self, command: str, *, stream: bool = False) -> str:
        """On all workers. gcloud sends a command again if the connection drops, so it must bear repeating."""
        options = [f"--ssh-flag={option}" for option in _SSH_OPTIONS]
        return self._gcloud("tpu-vm", "ssh", self.name, "--worker=all", *options, f"--command={command}", stream=stream)

    def copy(self, files: Sequence[Path], folder: str) -> None:
        options = [f"--scp-flag={option}" for option in _SSH_OPTIONS]
        self._gcloud("tpu-vm", "scp", *map(str, files), f"{self.name}:{folder}/", "--worker=all", *options)

    def _state_despite_outages(self) -> str | None:
        for _ in range(_FAILED_CALLS - 1):
            try:
                return self.state()
            except CloudError as error:
                say(f"{error}\nTrying again.")
                time.sleep(self.poll)
        return self.state()

    def _gcloud(self, *words: str, stream: bool = False) -> str:
        command = ["gcloud", "compute", "tpus", *words, f"--zone={self.zone}", f"--project={self.project}", "--quiet"]
        if self.dry_run:
            print(shlex.join(command), flush=True)
            return ""
        try:
            done = subprocess.run(
                command,
                stdin=subprocess.DEVNULL,
                stdout=None if stream else subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
                errors="replace",
            )
        except FileNotFoundError:
            raise UserError("gcloud is not on PATH. Install the Google Cloud CLI, then: gcloud auth login") from None
        if done.returncode:
            # The workers mostly say the same, and gcloud adds a line for each connection.
            lines = dict.fromkeys(f"{done.stderr}\n{done.stdout or ''}".splitlines())
            said = [line for line in lines if line and "Attempting to " not in line][-30:]
            raise CloudError("\n".join([f"gcloud {words[0]} {words[1]} failed (status {done.returncode}):", *said]))
        return done.stdout or ""
