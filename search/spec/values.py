"""One value of a config, and its text on a command line."""

from __future__ import annotations

import contextlib
import json
import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from cptree.errors import InputError

Value = bool | int | float | str | list[Any] | tuple[Any, ...] | None
Values = Mapping[str, Value]

_QUOTED = re.compile(r""""(?:[^"\\]|\\.)*"|'[^']*'""", re.DOTALL)
_BARE = re.compile(r"""[^\s,\[\]()'"]+""")
_DEEPEST = 20  # lists within lists


def canonical(value: Value | Values) -> str:
    """The same after a trip through JSON: a tuple is its list, but 1 is neither 1.0 nor True."""
    return json.dumps(value, sort_keys=True)


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def checked_value(key: str, given: Any) -> Value:
    """A value from Python or TOML, in plain types. TOML has no None, so "None" stands for it."""
    if isinstance(given, np.generic | np.ndarray):
        given = given.tolist()
    if isinstance(given, list | tuple):
        items = [checked_value(key, item) for item in given]
        return items if isinstance(given, list) else tuple(items)
    if given is None or (isinstance(given, str) and given == "None"):
        return None
    if isinstance(given, int | str) or (isinstance(given, float) and math.isfinite(given)):
        return given
    raise InputError(
        f"{key} takes numbers, booleans, strings, None or lists of those, not {given!r:.60}"
    )


def split(text: str, separators: str = ",") -> list[str]:
    """But not within the quotes or brackets that open a value. The last separator is optional."""
    parts, start, depth, at = [], 0, 0, 0
    opening = True  # whether a value may begin here
    while at < len(text):
        if opening and (quoted := _QUOTED.match(text, at)):
            at, opening = quoted.end(), False
            continue
        character, at = text[at], at + 1
        if character in "[(" and (opening or depth):
            depth, opening = depth + 1, True
        elif character in "])" and depth:
            depth, opening = depth - 1, False
        elif character in separators and not depth:
            parts.append(text[start : at - 1].strip())
            start, opening = at, True
        else:
            opening = character in ",=" or (opening and character.isspace())
        if depth > _DEEPEST:
            break
    if depth:
        raise InputError("a bracket is not closed: close it, or put text in quotes")
    last = text[start:].strip()
    return [*parts, last] if last else parts


def read_value(text: str) -> Value:
    """What the text plainly spells, so that "007" stays text. So does anything in quotes."""
    text = text.strip()
    if _QUOTED.fullmatch(text):
        with contextlib.suppress(ValueError):
            return str(json.loads(text))
        return text[1:-1]
    if text[:1] + text[-1:] in ("[]", "()"):
        items = [read_value(part) for part in split(text[1:-1])]
        return items if text[0] == "[" else tuple(items)
    if text.startswith(("[", "(")) and "," in text:
        raise InputError("write a list as [1,2] and a tuple as (1,2), or put text in quotes")
    with contextlib.suppress(ValueError):
        return int(text) if str(int(text)) == text else text
    with contextlib.suppress(ValueError):
        return float(text) if math.isfinite(float(text)) else text
    return None if text == "None" else {"true": True, "false": False}.get(text.lower(), text)


def spells_range(text: str) -> bool:
    """Whether it begins as a range does, with two numbers around a colon."""
    ends = text.split(":")[:2]
    return len(ends) == 2 and all(
        _BARE.fullmatch(end.strip()) and is_number(read_value(end)) for end in ends
    )


def write_value(value: Value) -> str:
    """`read_value` reads it back."""
    if isinstance(value, list):
        return f"[{','.join(map(write_value, value))}]"
    if isinstance(value, tuple):
        items = ",".join(map(write_value, value))
        return f"({items},)" if len(value) == 1 else f"({items})"
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str):
        return repr(value)
    plain = _BARE.fullmatch(value) and read_value(value) == value and not spells_range(value)
    return value if plain else json.dumps(value, ensure_ascii=False)


def parse_start(given: Any) -> dict[str, Value]:
    """One config's values, from text such as "lr=0.01 layers=[64,32]" or from a table."""
    if isinstance(given, Mapping) and given:
        return {str(key): checked_value(str(key), value) for key, value in given.items()}
    values: dict[str, Value] = {}
    try:
        for pair in filter(None, split(given, " \t\n") if isinstance(given, str) else ()):
            key, equals, text = pair.partition("=")
            if not (key and equals):
                raise InputError(f"{pair} is not KEY=VALUE")
            if key in values or len(split(text)) != 1 or text.endswith(",") or spells_range(text):
                raise InputError(f"{key} needs one value, and a space before the next key")
            values[key] = read_value(text)
    except InputError as error:
        raise InputError(f"--start {given!r:.80}: {error}") from None
    if not values:
        raise InputError(f'--start needs a config such as "lr=0.01 width=64", not {given!r:.60}')
    return values


def write_start(values: Values) -> str:
    """`parse_start` reads it back."""
    return " ".join(f"{key}={write_value(value)}" for key, value in values.items())
