"""The settings that earlier releases did not store, with the values that they ran under."""

from typing import Any

from signalry.core import merge


def is_first_release_run(manifest: dict[str, Any]) -> bool:
    return "held_out" in manifest and manifest.keys().isdisjoint(("descriptions", "held_out_items"))


def has_another_split(settings: dict[str, Any], manifest: dict[str, Any]) -> bool:
    """Earlier releases drew other kinds of item from the same `split_seed`."""
    of_kinds = settings["world"] != "shapeworld" and settings["game"] not in ("setref", "concept")
    return of_kinds and "held_out_items" not in manifest


def run_settings(stored: dict[str, Any]) -> dict[str, Any]:
    sizes = stored.get("evaluation")
    goal = isinstance(sizes, dict) and sizes.get("stop_at")
    return merge({"evaluation": {"best_by": "seen" if goal else "seen and unseen"}}, stored)


def as_recipes_give_them(settings: dict[str, Any]) -> dict[str, Any]:
    """Earlier releases reset three of the recipe's settings for the agent that ignores them."""
    if (settings.get("agent"), settings["recipe"]) != ("compact", "paper"):
        return settings
    ignored = {"lora": {"gaussian": True}, "vision": {"image_size": 224, "prompts": "instructed"}}
    reset = {"lora": {"gaussian": False}, "vision": {"image_size": 0, "prompts": "plain"}}
    return merge(settings, ignored) if merge(settings, reset) == settings else settings
