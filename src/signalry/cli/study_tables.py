"""The earlier home of `show_study`."""

from signalry.cli.tables import show_study

__all__ = ["show_study"]
