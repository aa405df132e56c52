"""Word vectors from the embedding table of a model on the Hugging Face hub, or in a folder."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from cptree.data.cache import cache_dir, digest
from cptree.data.download import reachable
from cptree.data.messages import cause, notice
from cptree.data.vectors.lookup import Vector
from cptree.errors import InputError

GLOVE_SPREAD = 0.38
_FILES = ("tokenizer.json", "model.safetensors")
_TABLE = re.compile(
    r"(^|\.)(word_embeddings|wte|embed_tokens|shared|tok_embeddings)\.weight$|^embeddings$"
)


def identity(model: str) -> list[str]:
    """A folder's files may change. A hub model stays at the revision first downloaded."""
    return [digest(path) for path in locate(model)[0]] if _folder(model) else [model]


def locate(model: str, revision: str | None = None) -> tuple[list[Path], str | None]:
    """The tokenizer and the weights, and the hub's revision of them."""
    if folder := _folder(model):
        if missing := [name for name in _FILES if not (folder / name).is_file()]:
            raise InputError(f"hf:{model} has no {missing[0]}")
        return [folder / name for name in _FILES], None
    tokenizer = _fetch(model, _FILES[0], revision)
    revision = tokenizer.parent.name
    return [tokenizer, _fetch(model, _FILES[1], revision)], revision


def lasting_name(model: str) -> str:
    """The name under which a command in another folder finds the same model."""
    return str(_folder(model) or model)


def _folder(model: str) -> Path | None:
    folder = Path(model).expanduser()
    return folder.absolute() if folder.is_dir() else None


def _fetch(model: str, name: str, revision: str | None) -> Path:
    from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache
    from huggingface_hub.utils import validate_repo_id

    folder = cache_dir() / "hub"
    try:
        validate_repo_id(model)
    except ValueError:
        raise InputError(f"hf:{model} is neither a folder nor the name of a hub model") from None
    if isinstance(kept := try_to_load_from_cache(model, name, folder, revision), str):
        return Path(kept)
    if constants.HF_HUB_OFFLINE or not reachable(constants.ENDPOINT):
        raise InputError(
            f"{name} of hf:{model} is missing and the hub cannot be reached. Get "
            f"{' and '.join(_FILES)} from {constants.ENDPOINT}/{model}, put them in a folder "
            "and give --vectors hf:FOLDER"
        )
    notice(f"Downloading {name} of {model}")
    try:
        return Path(hf_hub_download(model, name, revision=revision, cache_dir=folder))
    except Exception as error:  # The hub's client raises the errors of whichever HTTP library.
        raise InputError(f"cannot download {name} of hf:{model}: {cause(error)}") from None


def piece_means(files: list[Path], words: Iterable[str]) -> tuple[dict[str, Vector], int]:
    """The mean row of each word's known pieces, for words that have any, and the dimension."""
    tokenizer, unknown = _tokenizer(files[0])
    table = _embedding_table(files[1])
    means = {}
    for word in words:
        ids = tokenizer.encode(word, add_special_tokens=False).ids
        if known := [piece for piece in ids if piece != unknown and piece < len(table)]:
            means[word] = table[known].mean(axis=0)
    return means, table.shape[1]


def _tokenizer(path: Path) -> tuple[Any, int | None]:
    """A tokenizer that neither pads nor truncates, and the id of its unknown piece."""
    from tokenizers import Tokenizer

    try:
        settings = json.loads(path.read_bytes()) | {"padding": None, "truncation": None}
        tokenizer: Any = Tokenizer.from_str(json.dumps(settings))
        # Since version 1, tokenizers encodes with a compiled copy.
        tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
        model = settings["model"]
    except Exception as error:  # tokenizers raises a bare Exception.
        raise InputError(f"{path} is corrupt: {cause(error)}") from None
    token = model.get("unk_token")
    return tokenizer, model["vocab"].get(token) if token else model.get("unk_id")


def _embedding_table(path: Path) -> Vector:
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, "torch") as weights:  # numpy has no bfloat16.
            for name in filter(_TABLE.search, weights.keys()):
                return weights.get_tensor(name).float().numpy()
    except (SafetensorError, OSError) as error:
        raise InputError(f"{path} is corrupt: {cause(error)}") from None
    raise InputError(f"{path} has no table of word embeddings")
