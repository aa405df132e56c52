"""Whether a metric's name says that lower is better."""

from __future__ import annotations

import re

_WORD = re.compile(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*|\d+")
_LOSS = re.compile(
    r"\w*(loss|error)(es|s)?\d*|err|n?r?ms[lp]?e|[nr]?mae|[sw]?mape|mase|medae|sse|rss|brier|nll"
    r"|perplexity|ppl|bp[bcd]|wer|cer|ter|eer|ece|b?ce|xent|crossentropy|kld?|divergence|deviance"
    r"|crps|fid|fpr|fnr|hinge|huber|pinball|regret|cost|distance|latency|misclassification"
)
_GAIN = re.compile(r"acc|accuracy|f1|auc|auroc|precision|recall|reward|skill|reduction|gain")
_PHRASES = {r"cross entropy": "xent", r"neg(ative)? log ?lik\w*": "nll"}
_COST = re.compile(r"latency|memory|time|seconds|ms|size|[kmg]b|bytes|g?flops|params|cost|energy")
_SPEED = re.compile(r"throughput|speed|speedup|fps|qps")
# As in scikit-learn's neg_log_loss and d2_log_loss_score, or in 1-error.
_REVERSED = re.compile(r"\b(neg|negative|negated|minus|inverse|d2)\b")


def means_loss(name: str) -> bool:
    """The last word with a direction decides: `f1_loss` is a loss, and `error_recall` is not."""
    text = " ".join(_words(re.sub(r"^\s*1?\s*-", "minus ", name)))
    for phrase, word in _PHRASES.items():
        text = re.sub(phrase, word, text)
    directed = [word for word in text.split() if _LOSS.fullmatch(word) or _GAIN.fullmatch(word)]
    return bool(directed and _LOSS.fullmatch(directed[-1]) and not _REVERSED.search(text))


def means_gain(name: str) -> bool:
    """Whether it says that higher is better."""
    gains = any(_GAIN.fullmatch(word) or _SPEED.fullmatch(word) for word in _words(name))
    return gains and not means_loss(name)


def measures_cost(name: str) -> bool:
    return any(_COST.fullmatch(word) or _SPEED.fullmatch(word) for word in _words(name))


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]
