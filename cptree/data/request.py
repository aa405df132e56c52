"""What a user asks to have prepared. Importing this module is cheap."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from cptree.data.messages import notice_once
from cptree.data.own.names import Wanted
from cptree.errors import InputError

PAPER_TASKS = ("sst5", "sst2", "sick-e", "sick-r", "trec")
BUILT_IN_TASKS = (*PAPER_TASKS, "listops")
_PACKED = (".gz", ".bz2", ".xz", ".zip")


@dataclass(frozen=True)
class DataRequest(Wanted):
    """A task's name or a path, with how to read it, parse it and give its words vectors."""

    dataset: str
    data_dir: Path | None = None
    parser: str = "stanza"
    vectors: str | None = None  # None is the task's default

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "dataset", os.fspath(self.dataset))
        if self.data_dir is not None:
            object.__setattr__(self, "data_dir", Path(self.data_dir).expanduser())

    @property
    def built_in(self) -> bool:
        return self.dataset in BUILT_IN_TASKS

    @property
    def path(self) -> Path:
        """The user's own file or folder."""
        if not _exists(self.dataset):
            close = get_close_matches(self.dataset.lower(), BUILT_IN_TASKS, 1)
            hint = f" (did you mean {close[0]}?)" if close else ""
            raise InputError(
                f"unknown task {self.dataset!r}{hint}: it is neither a file, a folder nor one of "
                f"{', '.join(BUILT_IN_TASKS)}, all"
            )
        return Path(self.dataset).expanduser()

    @property
    def name(self) -> str:
        """The task's name in tables."""
        if self.built_in:
            return self.dataset
        path = Path(os.path.abspath(self.path))  # noqa: PTH100  A link keeps its own name.
        return path.name if path.is_dir() else unpacked_name(path).stem

    @property
    def vector_choice(self) -> str:
        return self.vectors or ("learned" if self.dataset == "listops" else "glove")

    def check(self) -> None:
        """Refuse what is plainly wrong, without reading, downloading or parsing anything."""
        _ = self.name
        if self.data_dir and not self.data_dir.is_dir():
            raise InputError(f"--data-dir {self.data_dir} is not a folder")
        if self.built_in and _exists(self.dataset) and not self._is_our_folder():
            notice_once(
                f"Warning: {self.dataset} is the built-in task, so {Path.cwd() / self.dataset} "
                f"is not read; for your own data, give --dataset ./{self.dataset}"
            )
        check_parser(self.parser)
        choice = self.vector_choice
        if choice == "hf:" or (names_a_file(choice) and not Path(choice).expanduser().is_file()):
            raise InputError(
                f"--vectors must be glove, learned, hf:MODEL or a file, not {choice!r}"
            )

    def _is_our_folder(self) -> bool:
        """A folder `trec` may be a study or, with `--data-dir .`, hold the task's own files."""
        corpus = self.dataset == "trec" and self.data_dir and self.data_dir.samefile(".")
        return bool(corpus) or Path(self.dataset, "study.json").is_file()


def unpacked_name(path: Path) -> Path:
    """`train.csv.gz` is `train.csv`."""
    return path.with_suffix("") if path.suffix.lower() in _PACKED else path


def check_parser(parser: str) -> None:
    if parser in ("stanza", "balanced"):
        return
    if not parser.startswith(("corenlp:http://", "corenlp:https://")):
        raise InputError(
            f"--parser must be stanza, balanced or corenlp:http://HOST:PORT, not {parser!r}"
        )


def without_password(parser: str) -> str:
    """A parser or its address, as messages and stored records may show it."""
    return re.sub(r"(?<=://)[^/]*@", "", parser)


def split_datasets(given: str, folder: Path = Path()) -> list[str]:
    """The parts of `--dataset`. A comma in the name of a file in `folder` separates nothing."""
    if given and _exists(str(folder / os.path.expanduser(given))):  # noqa: PTH111
        return [given]
    return list(filter(None, map(str.strip, given.split(","))))


def is_reserved(dataset: str) -> bool:
    """Whether it stands for built-in tasks, even if a file is called so."""
    return dataset in ("all", *BUILT_IN_TASKS)


def names_a_file(vectors: str) -> bool:
    return vectors not in ("", "glove", "learned") and not vectors.startswith("hf:")


def _exists(dataset: str) -> bool:
    # Unlike Path.exists, this is False for a name that the system refuses.
    return os.path.exists(os.path.expanduser(dataset))  # noqa: PTH110, PTH111


def data_requests(dataset: str | None = None, **values: Any) -> list[DataRequest]:
    """One checked request for each task that `dataset` names."""
    if not dataset:
        raise InputError(f"--dataset is needed: {', '.join(BUILT_IN_TASKS)}, all, or a path")
    given = {key: value for key, value in values.items() if value is not None}
    parts = split_datasets(str(dataset)) or [dataset]
    names = (name for part in parts for name in (PAPER_TASKS if part == "all" else [part]))
    requests: dict[str, DataRequest] = {}
    for name in dict.fromkeys(names):
        request = DataRequest(name, **given)
        request.check()
        if other := requests.get(request.name):
            raise InputError(f"{other.dataset} and {name} would both be {request.name!r} in tables")
        requests[request.name] = request
    return list(requests.values())
