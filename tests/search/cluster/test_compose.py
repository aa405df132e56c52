import json
import shutil
import stat
import subprocess
import sys

import pytest
import yaml

from search.source import CODE_ROOT

COMPOSE = CODE_ROOT / "docker-compose.yml"


def make_env(path):
    subprocess.run([sys.executable, CODE_ROOT / "deploy/make_env.py", path], check=True)
    return dict(line.split("=") for line in path.read_text().split())


def test_secrets_are_private_new_and_never_replaced(tmp_path):
    path = tmp_path / ".env"
    path.write_text("CPTREE_WORKERS=5")
    first = make_env(path)
    assert first.keys() == {"CPTREE_WORKERS", "POSTGRES_PASSWORD", "RAY_AUTH_TOKEN"}
    assert make_env(path) == first
    assert make_env(tmp_path / "other")["RAY_AUTH_TOKEN"] != first["RAY_AUTH_TOKEN"]
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_every_service_is_checked_private_and_keeps_its_data_in_named_volumes():
    compose = yaml.safe_load(COMPOSE.read_text())
    for service in compose["services"].values():
        assert service["healthcheck"]["test"]
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))
        assert all(v.split(":")[0] in compose["volumes"] for v in service.get("volumes", []))
        assert not any("TOKEN" in word or "PASSWORD" in word for word in service.get("command", []))


@pytest.mark.skipif(not shutil.which("docker-compose"), reason="needs docker-compose")
def test_compose_accepts_the_file_only_with_its_secrets(tmp_path):
    env = tmp_path / ".env"
    env.touch()
    command = [shutil.which("docker-compose"), "-f", COMPOSE, "--env-file", env, "--profile=gpu"]
    command += ["config", "--format=json"]
    assert b"make_env.py" in subprocess.run(command, env={}, capture_output=True).stderr
    token = make_env(env)["RAY_AUTH_TOKEN"]
    services = json.loads(subprocess.check_output(command, env={}))["services"]
    for name in ("head", "worker", "gpu-worker"):
        assert services[name]["environment"]["RAY_AUTH_TOKEN"] == token
