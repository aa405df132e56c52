"""Reading the JSON that cptree stores beside models and tasks."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TypeVar

from cptree.errors import InputError

T = TypeVar("T")


def read_json(path: Path, kind: type[T], newest: int) -> T:
    """The file as the dataclass `kind`, if its "format" is at most `newest`."""
    from pydantic import TypeAdapter, ValidationError  # Slow, and training never needs it.

    try:
        document = json.loads(path.read_bytes())
        match document:
            case {"format": int(version)} if version > newest:
                problem = f"has format {version}, from a newer release; upgrade cptree-search"
            case _:
                return TypeAdapter(kind).validate_python(document)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "its content"
        problem = f"is damaged at {place!r}: {first['msg']}"
    except (ValueError, RecursionError) as error:
        problem = f"is damaged: {error}"
    raise InputError(f"{path} {problem}")
