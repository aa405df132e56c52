"""Write the secrets that docker-compose.yml needs to `.env`. Those already there are kept."""

from __future__ import annotations

import os
import secrets
import sys
from pathlib import Path


def defaults() -> dict[str, str]:
    values = {name: secrets.token_hex(32) for name in ("POSTGRES_PASSWORD", "RAY_AUTH_TOKEN")}
    # macOS keeps port 5000 for AirPlay.
    return values | ({"CPTREE_MLFLOW_PORT": "5001"} if sys.platform == "darwin" else {})


def add_secrets(path: Path) -> list[str]:
    """Return the names that were added. PostgreSQL's volume remembers its first password."""
    with os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+") as file:
        path.chmod(0o600)
        text = file.read()
        entries = (line.removeprefix("export ").partition("=") for line in text.splitlines())
        present = {name.strip() for name, _, value in entries if value.strip()}
        missing = {name: value for name, value in defaults().items() if name not in present}
        if missing and text and not text.endswith("\n"):
            file.write("\n")
        file.writelines(f"{name}={value}\n" for name, value in missing.items())
    return list(missing)


if __name__ == "__main__":
    target = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).resolve().parents[1] / ".env"
    try:
        added = add_secrets(target)
    except OSError as error:
        sys.exit(f"Error: cannot write {target}: {error.strerror}")
    print(f"Wrote {' and '.join(added)} to {target}." if added else f"{target} is complete.")
