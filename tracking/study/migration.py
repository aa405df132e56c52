"""Plans of formats 1 to 3 that name their model's kind and their strategy, and say no more."""

from collections.abc import Mapping
from typing import Any

_DETAILS = ("recipe", "overridden", "max_parameters")


def migrated(plan: Mapping[str, Any]) -> Mapping[str, Any]:
    """With the fields that a launch now takes from the model and the strategy."""
    if "details" in plan:
        return plan
    built_in, strategy = not plan.get("function"), plan.get("strategy")
    return {
        **plan,
        **dict.fromkeys(("standard_metric", "standard_protocol", "saves_model"), built_in),
        "size": "composition" if built_in else "",
        "details": {key: plan[key] for key in _DETAILS if key in plan},
        "lists_grid": strategy in ("grid", "race"),
        "stops_early": strategy in ("race", "auto"),
    }
