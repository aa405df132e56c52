"""Pretend machines for the checks here: each has its own network, processes and disk.

All of it happens inside the caller's own namespaces, which have no route out.
"""

from __future__ import annotations

import os
import pwd
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

HOME = "/srv/cptree"  # as in the Dockerfile
CHECKOUT = Path(__file__).resolve().parents[1]
_NETWORK = "10.213.0"
_USER = pwd.getpwnam("nobody")
_AS_USER = ("setpriv", f"--reuid={_USER.pw_uid}", f"--regid={_USER.pw_gid}", "--clear-groups")

# The host sees its own disk at /srv. The other hosts' disks and the project's source are covered.
_BOOT = """
set -e
hostname "$1"; mount --bind "$2" /srv; mount -t tmpfs -o size=2g shm /dev/shm; shift 2
for folder; do mount -t tmpfs cover "$folder"; done
echo ready; exec sleep infinity
"""


def run(*command: object) -> None:
    subprocess.run(list(map(str, command)), check=True)


class Network:
    """A bridge, on which the caller is the user's laptop."""

    def __init__(self, folder: Path, names: Sequence[str]) -> None:
        self.folder = folder
        self.addresses = {name: f"{_NETWORK}.{k}" for k, name in enumerate(["laptop", *names], 1)}
        lines = ["127.0.0.1 localhost", *(f"{ip} {name}" for name, ip in self.addresses.items())]
        (folder / "hosts").write_text("\n".join(lines) + "\n")
        run("mount", "--bind", folder / "hosts", "/etc/hosts")
        run("hostname", "laptop")
        run("ip", "link", "set", "lo", "up")
        run("ip", "link", "add", "lan", "up", "type", "bridge")
        run("ip", "address", "add", f"{self.addresses['laptop']}/24", "dev", "lan")


class Host:
    def __init__(
        self,
        network: Network,
        name: str,
        environment: Mapping[str, str],
        sees_source: bool,
        as_root: bool = False,
    ) -> None:
        self.name = name
        self.home = network.folder / name / "cptree"
        self._log = network.folder / f"{name}.log"
        self._environment = {
            "PATH": os.environ["PATH"],
            "LANG": "C.UTF-8",
            "HOME": HOME,
            "TMPDIR": f"{HOME}/tmp",
            **environment,
        }
        self._make_disk()
        packages = () if sees_source else ("cptree", "search", "tracking")
        self._boot([network.folder, *(CHECKOUT / package for package in packages)])
        self._plug_in(network.addresses[name])
        # Like the image's, the services run without root, if another user may run this Python.
        self._user: Sequence[str] = () if as_root else _AS_USER
        if (
            self._user
            and name != "postgres"
            and not self.succeeds([sys.executable, "-c", "import click"])
        ):
            print(f"note   {name} runs as root, since no other user may run {sys.executable}")
            self._user = ()

    def start(self, command: Sequence[str]) -> subprocess.Popen[bytes]:
        with self._log.open("ab") as log:
            return subprocess.Popen(
                [*self._enter, *self._user, "env", f"--chdir={HOME}", *command],
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def succeeds(self, command: Sequence[str]) -> bool:
        return self.start(command).wait() == 0

    def wait_until(self, check: Sequence[str], service: subprocess.Popen[bytes]) -> None:
        deadline = time.monotonic() + 600
        while not self.succeeds(check):
            if service.poll() is not None or time.monotonic() > deadline:
                raise SystemExit(f"{self.name} did not become healthy: see {self._log}")
            time.sleep(3)

    def tried_to_leave(self) -> bool:
        """Whether anything here has asked for a route that does not exist, as to 8.8.8.8."""
        names, values = Path(f"/proc/{self._holder.pid}/net/snmp").read_text().splitlines()[:2]
        return values.split()[names.split().index("OutNoRoutes")] != "0"

    def kill(self) -> None:
        """As a power cut would: the cable goes first, so that no connection is closed."""
        run("ip", "link", "delete", self.name)
        self._holder.kill()
        self._holder.wait()

    def _make_disk(self) -> None:
        (self.home / "tmp").mkdir(parents=True)
        # Without this file in its home, Ray asks the cloud metadata addresses where it is.
        (self.home / "ray_bootstrap_config.yaml").write_text("{}")
        run("chown", "-R", f"{_USER.pw_uid}:{_USER.pw_gid}", self.home.parent)

    def _boot(self, covered: Sequence[Path]) -> None:
        spaces = ("--net", "--mount", "--uts", "--ipc", "--pid", "--mount-proc", "--kill-child")
        arguments = [self.name, self.home.parent, *covered]
        self._holder = subprocess.Popen(
            ["unshare", *spaces, "sh", "-c", _BOOT, "boot", *map(str, arguments)],
            stdout=subprocess.PIPE,
        )
        if not (self._holder.stdout and self._holder.stdout.readline()):
            raise SystemExit(f"could not make the namespaces of {self.name}")
        # The holder itself stays outside the new PID namespace, which only its children enter.
        pid = self._holder.pid
        own = ("--net", "--mount", "--uts", "--ipc", f"--pid=/proc/{pid}/ns/pid_for_children")
        self._enter = ("nsenter", f"--target={pid}", *own)

    def _plug_in(self, address: str) -> None:
        peer = ("peer", "name", "eth0", "netns", self._holder.pid)
        run("ip", "link", "add", self.name, "type", "veth", *peer)
        run("ip", "link", "set", self.name, "master", "lan", "up")
        run(*self._enter, "ip", "address", "add", f"{address}/24", "dev", "eth0")
        for device in ("lo", "eth0"):
            run(*self._enter, "ip", "link", "set", device, "up")
