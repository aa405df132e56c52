"""The operations that training is made of, twice: `portable` in torch and `compiled` by numba.

`portable` defines what each operation means, and runs on any device, for one trial or a pack.
`compiled` has the same names, works on numpy arrays, and is what a trial alone on a CPU uses.
"""

from __future__ import annotations

from typing import Any

Kernels = Any  # One of the two modules.
Array = Any  # What those kernels work on: a tensor, or a numpy array.
