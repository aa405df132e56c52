"""On the PYTHONPATH of a trial's children, so that a Python among them is watched too."""

import importlib
import os
import sys

_HERE = os.path.dirname(__file__)
sys.path[:] = [entry for entry in sys.path if entry != _HERE]
_self = sys.modules.pop("sitecustomize")
try:
    importlib.import_module("sitecustomize")  # the one that this file hides
except ImportError:
    sys.modules["sitecustomize"] = _self

if hasattr(sys, "addaudithook"):
    _package = sys.modules["_cptree_inside"] = type(sys)("_cptree_inside")
    _package.__path__ = [os.path.join(os.path.dirname(_HERE), "inside")]
    importlib.import_module("_cptree_inside.watching").install()
