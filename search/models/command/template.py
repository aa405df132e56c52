"""A command line with placeholders. It is split into words once, so no value can add a word."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath

from cptree.errors import InputError

OF_THE_TRIAL = ("seed", "fold", "dataset", "folder", "max_epochs", "cpus", "gpus")
ARGS = "args"

# A shell's ${NAME} is none, and {{name}} stands for {name}.
_PLACEHOLDER = re.compile(r"\{(\{[A-Za-z_][\w.-]*\})\}|(?<!\$)\{([A-Za-z_][\w.-]*)\}")
_OF_A_SHELL = re.compile(r"[|&;]+|\d?[<>]+(&\d)?")
_ALONE = re.compile(r"\{[\w.-]+\}")
_JOINED = re.compile(r"([^\s{=]+=|-\w)\{[\w.-]+\}")  # with its own name, as in lr={lr}
_FLAG = re.compile(r"-[^={]+")
_SCRIPT = re.compile(r"(?i)[^-={][^={]*\.(py|sh|bash|r|jl|js|ts|pl|rb|lua|m|jar)")


@dataclass(frozen=True)
class Template:
    words: tuple[str, ...]

    @classmethod
    def of(cls, text: str) -> Template:
        lexer = shlex.shlex(text.replace("\\\n", " "), posix=True)
        lexer.whitespace_split, lexer.commenters = True, ""
        lexer.escape = "" if os.name == "nt" else "\\"
        try:
            words = tuple(os.path.expanduser(w) if w[:2] == "~/" else w for w in lexer)  # noqa: PTH111
        except ValueError as error:
            raise InputError(f"cannot split the command {text!r}: {str(error).lower()}") from None
        if not words:
            raise InputError('--command needs a program, as in "python train.py --lr {lr}"')
        if re.match(r"\w+=", words[0]):
            raise InputError(f"no shell runs the command, so write `env {words[0]} ...`")
        for word in words:
            if _OF_A_SHELL.fullmatch(word):
                raise InputError(f"no shell runs the command: put its `{word}` in a script")
            if ARGS in _names(word) and word != f"{{{ARGS}}}":
                raise InputError(
                    f"{{{ARGS}}} gives several words, so it cannot be part of {word!r}"
                )
        return cls(words)

    @property
    def placeholders(self) -> list[str]:
        return list(dict.fromkeys(name for word in self.words for name in _names(word)))

    @property
    def script(self) -> str | None:
        """The file that it runs, such as train.py after python or torchrun."""
        scripts = (word for word in self.words if _SCRIPT.fullmatch(word))
        return next(scripts, self.words[0] if "/" in self.words[0] else None)

    @property
    def name(self) -> str:
        if "-m" in self.words[:-1] and not _SCRIPT.fullmatch(self.script or ""):
            return self.words[self.words.index("-m") + 1].rpartition(".")[2]
        return PurePath(self.script or self.words[0]).stem

    @property
    def in_shell(self) -> bool:
        """Then its exit code may be another program's."""
        shell = PurePath(self.words[0]).name in ("sh", "bash", "zsh")
        return shell or (self.script or "").endswith((".sh", ".bash"))

    def flag_of(self, key: str) -> str:
        """The one that takes this axis's value."""
        for before, word in zip(self.words, self.words[1:], strict=False):
            if key in _names(word):
                return word.partition("=")[0] if "=" in word else before
        return f"--{key}"

    def filled(
        self, value_of: Callable[[str], str | None], axes: Callable[[], Mapping[str, str]]
    ) -> list[str]:
        """An axis without a value is left out with its flag. Without a flag it is empty text."""
        line: list[str] = []
        flag = None  # the place of the one whose values these words are
        for place, word in enumerate(self.words):
            if not _ALONE.fullmatch(word) or word == f"{{{ARGS}}}":
                flag = place if _FLAG.fullmatch(word) else None
            if word == f"{{{ARGS}}}":
                others = (pair for pair in axes().items() if pair[0] not in self.placeholders)
                line += (part for key, text in others for part in _flag(key, text))
            elif None in map(value_of, _names(word)) and self._can_go(place, flag):
                if flag == place - 1:
                    line.pop()
            else:
                line.append(_PLACEHOLDER.sub(lambda m: m[1] or value_of(m[2]) or "", word))
        return line

    def _can_go(self, place: int, flag: int | None) -> bool:
        """Whether the other words would keep their meaning."""
        word, last = self.words[place], place == len(self.words) - 1
        if _ALONE.fullmatch(word):
            return flag is not None or last
        return bool(_JOINED.fullmatch(word))


def switched(words: Sequence[str], switches: Collection[str]) -> list[str]:
    """A flag that takes no value stands for true, and is left out for false."""
    line: list[str] = []
    for before, word in zip(("", *words), words, strict=False):
        if before not in switches or word.lower() not in ("true", "false"):
            line.append(word)
        elif word.lower() == "false":
            line.pop()
    return line


def _names(word: str) -> list[str]:
    return [name for _, name in _PLACEHOLDER.findall(word) if name]


def _flag(key: str, text: str) -> list[str]:
    """argparse takes a value such as -1e-05 for a flag, unless it is joined to its own."""
    return [f"--{key}={text}"] if text.startswith("-") else [f"--{key}", text]
