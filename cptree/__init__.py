"""Tree encoders: trees, corpora, vectors, cells, engines and training.

What `__all__` lists is the public surface, and keeps working in later releases. The modules
inside the package are private.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cptree.errors import InputError
from cptree.version import __version__ as __version__

if TYPE_CHECKING:
    from cptree.cells.base import Cell
    from cptree.inference.predictor import Predictor, load
    from cptree.inference.running import Prediction
    from cptree.models.encoders import Encoder
    from cptree.testing import check_cell

__all__ = ["Cell", "Encoder", "InputError", "Prediction", "Predictor", "check_cell", "load"]

# These need torch, which takes seconds to import.
_LAZY = {
    "Cell": "cptree.cells.base",
    "Encoder": "cptree.models.encoders",
    "Prediction": "cptree.inference.running",
    "Predictor": "cptree.inference.predictor",
    "check_cell": "cptree.testing",
    "load": "cptree.inference.predictor",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'cptree' has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)
