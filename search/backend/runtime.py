"""Starting a local Ray that stays on loopback and dies with us, or joining a cluster."""

from __future__ import annotations

import contextlib
import logging
import os
import secrets
import site
import sys
import tempfile
import threading
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from search.backend import internals, signals
from search.backend.joining import require_joinable
from search.errors import SearchError
from search.isolation.scratch import scratch as temporary
from search.source import CODE_ROOT, code_archive, code_version
from tracking.redaction import redact

HOME = "USERPROFILE" if os.name == "nt" else "HOME"  # The variable that "~" stands for.
USER_HOME = "CPTREE_USER_HOME"  # Set for a local Ray alone.
_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled:",
    "RAY_DISABLE_IMPORT_WARNING": "1",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
}
_LOCAL = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Or Ray finds its address through 8.8.8.8.
    # Nobody reads a local Ray's metrics and events, and on two cores they slow training.
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",
    "RAY_event_stats": "0",
    "OMP_NUM_THREADS": "1",
    "PL_DISABLE_FORK": "1",  # as Tune sets it, for Lightning
}
ON_A_NODE = {
    **_QUIET,
    **_LOCAL,
    # Workers need the launch's code, so Ray would end those that it has started ahead.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
}
"""The variables of a Ray that we start on several machines. Each is told its own address."""
_TOKEN = secrets.token_hex(32)  # One for the process, because Ray reads it only once.
_IN_A_JOB = "RAY_JOB_CONFIG_JSON_ENV_VAR"
_NOWHERE = (None, "", "local")
_PREFIX = "cptree-ray-"
_LONGEST_TEMP = 20  # Ray adds about 80 characters, and a socket's path may have 103.
_LARGEST_MAC_STORE = 2 * 2**30  # Ray refuses more.


@contextlib.contextmanager
def connected(
    address: str | None, workers: int | None, shared_bytes: int, libraries: Collection[str] = ()
) -> Iterator[Path]:
    """Be connected to Ray, with a scratch folder. A caller's own connection is used as it is.

    A local Ray's workers import `libraries` while the driver is still starting.
    """
    # Ray reports a lost node on standard output, which belongs to the table.
    with ray_scratch() as scratch, environment(_QUIET), contextlib.redirect_stdout(sys.stderr):
        if _already_connected():
            yield scratch
        elif not is_local(address):
            with _cluster(address or os.environ["RAY_ADDRESS"], scratch):
                yield scratch
        else:
            preload = {"RAY_preload_python_modules": ",".join(libraries)}
            with environment(preload), _local(scratch, workers, shared_bytes):
                yield scratch


def is_local(address: str | None) -> bool:
    """Whether a launch would start a Ray of its own. A Ray job has the variable set."""
    return not _already_connected() and (address or os.environ.get("RAY_ADDRESS")) in _NOWHERE


def check_address(address: str | None) -> None:
    """Before the data is prepared, which may take an hour."""
    if address and not is_local(address) and not _already_connected():
        require_joinable(address)


def _already_connected() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


@contextlib.contextmanager
def environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextlib.contextmanager
def _cluster(address: str, scratch: Path) -> Iterator[None]:
    # Ray prefers the variable to its argument.
    with environment({"RAY_ADDRESS": address}):
        require_joinable(address)
        import ray

        try:
            _init(address=address, runtime_env=_code_for_workers(scratch))
        except (ConnectionError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
            cause = f"cannot join the Ray cluster at {address}: {error}"
            raise SearchError(redact(cause)) from None
    try:
        yield
    finally:
        ray.shutdown()


def _code_for_workers(scratch: Path) -> dict[str, str]:
    if _IN_A_JOB in os.environ:  # Its submitter has chosen the code.
        return {}
    code_version()  # It is cached, so later edits to the source do not look like other code.
    (scratch / "code.zip").write_bytes(code_archive())
    return {"working_dir": str(scratch / "code.zip")}


@contextlib.contextmanager
def _local(scratch: Path, workers: int | None, shared_bytes: int) -> Iterator[None]:
    cores = min(local_cores(), workers or local_cores())
    token = os.environ.get("RAY_AUTH_TOKEN", _TOKEN)
    with environment({**_LOCAL, "RAY_AUTH_TOKEN": token, USER_HOME: str(Path.home())}):
        import ray

        # Without this file in its home, Ray asks the cloud metadata addresses where it is.
        (scratch / "ray_bootstrap_config.yaml").write_text("{}")
        try:
            own = {HOME: str(scratch), "PYTHONUSERBASE": site.getuserbase()}
            with environment(own), internals.local_start():
                _start(scratch, cores, shared_bytes)
            with _watching(), internals.plain_actors():
                yield
        finally:
            ray.shutdown()


@contextlib.contextmanager
def _watching() -> Iterator[None]:
    """If Ray dies, every call to it blocks for a minute, and then it ends this process unasked.

    So end it at once, with the cause. Every write is atomic, and the reaper does the rest.
    """
    over = threading.Event()

    def watch() -> None:
        while not (dead := internals.dead_local_process()):
            if over.wait(0.1):
                return
        cause = f"Ray's {dead} process died, perhaps for lack of memory"
        hint = "The study keeps every finished trial: run the same command to go on."
        cursor = "\x1b[?25h" if sys.stderr.isatty() else ""  # which the live table hides
        # A scheduler's SIGTERM goes to the whole group, and so ends Ray too.
        what, code = ("Interrupted", 130) if signals.received.is_set() else (f"Error: {cause}", 1)
        print(f"{cursor}\n{what}. {hint}", file=sys.__stderr__, flush=True)
        os._exit(code)

    (watcher := threading.Thread(target=watch, daemon=True)).start()
    try:
        yield
    finally:
        over.set()
        watcher.join()


def _start(scratch: Path, cores: int, shared_bytes: int) -> None:
    mac = sys.platform == "darwin"
    # Ray's default is 30% of the memory. Checkpoints beyond this spill to disk.
    store = 2 * shared_bytes + 2**29
    try:
        _init(
            address="local",
            # Left to itself, Ray heeds a container's quota but not the process's cores.
            num_cpus=cores if cores < (os.cpu_count() or 1) else None,
            num_gpus=0 if mac else None,  # Ray counts an Apple GPU, which runs no CUDA.
            include_dashboard=False,
            object_store_memory=min(store, _LARGEST_MAC_STORE) if mac else store,
            _temp_dir=str(scratch),
        )
    except Exception as error:  # Ray raises a bare one when its fixed 30 seconds have passed.
        if os.environ.get("CPTREE_TRACEBACK"):
            raise
        raise SearchError(
            f"Ray did not start; on a busy machine, run the same command again. It said: {error}"
        ) from None


def _init(**arguments: Any) -> None:
    import ray

    # Workers look for modules in the driver's folder first, where a user may have a search.py.
    with contextlib.chdir(CODE_ROOT):
        ray.init(log_to_driver=False, logging_level=logging.CRITICAL, **arguments)


def ray_scratch() -> contextlib.AbstractContextManager[Path]:
    parent = Path(tempfile.gettempdir())
    too_long = len(str(parent)) > _LONGEST_TEMP and os.name == "posix"
    return temporary(_PREFIX, Path("/tmp") if too_long else parent)


def local_cores() -> int:
    """Those that this process may use, which Slurm and taskset narrow."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
