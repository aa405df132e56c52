"""What keeps a test's own Ray cluster on loopback, and ends it."""

import contextlib
import os
import secrets
import socket
import sys
import tempfile
import time
from pathlib import Path

import psutil

_QUIET = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled:",
    "RAY_enable_metrics_collection": "0",
    "RAY_prestart_worker_first_driver": "0",
    "RAY_enable_worker_prestart": "0",
    "RAY_worker_niceness": "0",  # Or the tests beside this one starve its workers.
    "RAY_worker_register_timeout_seconds": "600",  # Or a slow start is begun again, and again.
    "SPT_NOENV": "1",  # Or Ray writes a process's title over its environment.
}


@contextlib.contextmanager
def ray_environment():
    """Whatever is started in it ends with it. Its home is short, as a socket's path must be."""
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        try:
            yield {
                **{key: value for key, value in os.environ.items() if not key.startswith("RAY_")},
                **_QUIET,
                "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
                "HOME": home,
                "RAY_TMPDIR": home,
                "RAY_AUTH_TOKEN": secrets.token_hex(32),
            }
        finally:
            _end_processes(home)


def _end_processes(home):
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.environ().get("RAY_TMPDIR") == home:
                process.kill()


def free_ports(count):
    with contextlib.ExitStack() as stack:
        listeners = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [listener.getsockname()[1] for listener in listeners]


def wait_for(condition, seconds=400):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.2)
