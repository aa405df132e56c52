"""Tree encoders: trees, corpora, vectors, cells, engines and training."""

from cptree.errors import InputError

__version__ = "0.1.0"
__all__ = ["InputError"]
