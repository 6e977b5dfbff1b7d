"""The settings that earlier releases did not store, with the values that they ran under."""

from typing import Any

from signalry.core import merge


def run_settings(stored: dict[str, Any]) -> dict[str, Any]:
    sizes = stored.get("evaluation")
    goal = isinstance(sizes, dict) and sizes.get("stop_at")
    return merge({"evaluation": {"best_by": "seen" if goal else "seen and unseen"}}, stored)
