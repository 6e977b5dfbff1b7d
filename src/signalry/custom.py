"""The bases of a world, an encoder or an agent of your own. A setting names one as module:Class."""

from signalry.agents.emergent.own import Encoder, Student, Teacher
from signalry.worlds.items.item import Item, World

__all__ = ["Encoder", "Item", "Student", "Teacher", "World"]
