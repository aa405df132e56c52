"""Whichever MLflow the user's code names, it gets the trial's private store.

This is the one private part of MLflow that a trial needs: how a URI becomes a store.
"""

from __future__ import annotations

import contextlib
import json
import os
from typing import Any, Callable

from .waiting import when_imported

STORE = "CPTREE_MLFLOW"  # the variable that holds the private URI, and the user's own variables
URI = "MLFLOW_TRACKING_URI"
IDS = ("MLFLOW_RUN_ID", "MLFLOW_EXPERIMENT_ID")  # The user's name nothing in the private store.

_KINDS = ("mlflow.tracking_store", "mlflow.model_registry_store")
# What it takes to load a model by runs:/ or models:/.
_LOOKUPS = (
    *("get_run", "get_logged_model", "get_latest_versions", "get_model_version"),
    *("get_model_version_by_alias", "get_model_version_download_uri"),
)
_WRITES = ("log_batch", "log_metric", "log_param", "set_tag")


def redirect() -> None:
    if STORE not in os.environ:
        return
    private, given = json.loads(os.environ[STORE])
    for name in IDS:
        if name in given and os.environ.get(name) == given[name]:
            del os.environ[name]

    def on_import(module: Any) -> None:
        _replace_builders(module.StoreRegistry, private)
        if URI in given and os.environ.get(URI) == private:  # It is where models are looked up.
            os.environ[URI] = given[URI]

    when_imported("mlflow.tracking.registry", on_import)


def _replace_builders(registry: Any, private: str) -> None:
    usual = registry.get_store_builder

    def get_store_builder(self: Any, store_uri: str) -> Any:
        if self.group_name not in _KINDS:
            return usual(self, store_uri)

        def build(store_uri: str, **options: Any) -> Any:
            def named() -> Any:
                return usual(self, store_uri)(store_uri=store_uri, **options)

            store = usual(self, private)(store_uri=private)
            for name in _LOOKUPS:
                if hasattr(store, name) and store_uri != private:
                    setattr(store, name, _or_else(getattr(store, name), named, name))
            for name in _WRITES:
                if hasattr(store, f"{name}_async"):
                    setattr(store, f"{name}_async", _at_once(getattr(store, name)))
            return store

        return build

    registry.get_store_builder = get_store_builder


def _or_else(look_up: Any, named: Callable[[], Any], name: str) -> Any:
    def in_either(*given: Any, **options: Any) -> Any:
        with contextlib.suppress(Exception):
            return look_up(*given, **options)
        return getattr(named(), name)(*given, **options)

    return in_either


def _at_once(write: Any) -> Any:
    """A trial that is stopped would lose what waits in MLflow's queue."""

    def written(*given: Any, **options: Any) -> Any:
        from concurrent.futures import ThreadPoolExecutor

        from mlflow.utils.async_logging.run_operations import RunOperations

        with ThreadPoolExecutor(1) as pool:
            return RunOperations([pool.submit(write, *given, **options)])

    return written
