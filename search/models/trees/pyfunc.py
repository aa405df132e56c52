"""What `mlflow.pyfunc.load_model` makes of a winner."""

from __future__ import annotations

from typing import Any

import pandas

import cptree


class _Winner:
    def __init__(self, predictor: cptree.Predictor) -> None:
        self._predictor = predictor

    def predict(self, model_input: Any, params: Any = None) -> pandas.DataFrame:
        """Takes a list of sentences or pairs, or a table with one column for each sentence."""
        table = pandas.DataFrame([model_input] if isinstance(model_input, str) else model_input)
        rows = [
            ({"score": p.score} if p.label is None else {"label": p.label})
            | {f"p({name})": probability for name, probability in p.probabilities.items()}
            for p in self._predictor.predict(table.itertuples(index=False, name=None))
        ]
        return pandas.DataFrame(rows, index=table.index)


def load(data_path: str) -> _Winner:
    # An MLflow model names the code that loads it, so whoever opens one has trusted it already.
    return _Winner(cptree.load(data_path, trust_code=True))
