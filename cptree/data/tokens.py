"""Words from text, for trees that are made without a trained tokenizer."""

from __future__ import annotations

import re
import unicodedata

from cptree.data.brackets import unescape
from cptree.data.limits import MAX_WORDS, check_size, check_words
from cptree.errors import InputError

# Not \w, which would cut a word at each combining mark.
_LETTER = (
    r"(?-i:[^\s!-/:-@\[-^`{-~¡«»¿°-±£-¥\u2010-\u2bff\u3001-\u303f\uff01\uff0c\uff1f"
    r"\U0001f000-\U0001faff])"
)
# Terminal colour codes, control characters and marks of no width.
_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1b\xad\u200b\u200e\u200f\ufeff]")
_TOKEN = re.compile(
    rf"""-[LR][RSC]B- | n't\b | '(?:s|re|ve|ll|d|m)\b | \.\.\. | -- | `` | ''
    | (?:[a-z]\.){{2,}} | (?:mrs?|ms|dr|st|vs)\. | \d+(?:[.,:]\d+)+
    | (?:(?!n't\b){_LETTER})+ (?:(?:[-/&]|\\/|'(?!(?:s|re|ve|ll|d|m)\b)){_LETTER}+)*
    | \\[/*] | \S""",
    re.IGNORECASE | re.VERBOSE,
)


def tidy(text: str) -> str:
    """One spelling for text that looks the same: composed accents and single plain spaces."""
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).split())


def checked_text(text: str) -> str:
    """The tidy text of a sentence that is within the limits."""
    check_size(text)
    text = tidy(text)
    if not text:
        raise InputError("the sentence has no words")
    if len(text) > MAX_WORDS:
        check_words(len(_TOKEN.findall(text)))
    return text


def tokenize(text: str) -> list[str]:
    """Split as the Penn Treebank does: punctuation and clitics apart, hyphenated words whole."""
    return [unescape(token) for token in _TOKEN.findall(text.replace("’", "'"))]


def treebank_text(text: str) -> str:
    """Raw text as a tokenised corpus would hold it, with its `` and '' for double quotes."""
    opened = re.sub(r'“|(?:^|(?<=[\s(\[]))"(?=\S)', " `` ", text)
    return " ".join(tokenize(re.sub('["”]', " '' ", opened)))


def fixed_tokens(text: str) -> list[str]:
    """The words of a tokenised sentence. A non-breaking space is part of its token."""
    return [unescape(token) for token in text.split(" ") if token]
