"""Figures from the papers, to set beside ours."""

from typing import NamedTuple


class Published(NamedTuple):
    """Each a mean over five runs and its standard deviation. Accuracies are percentages."""

    seen: tuple[float, float]
    unseen: tuple[float, float]
    entropy: tuple[float, float]
    ami: tuple[float, float]


# Mu & Goodman 2021, Table 1, by world and game.
TABLE_1 = {
    ("shapeworld", "ref"): Published((97, 0.5), (96, 0.8), (6.2, 0.5), (0.07, 0.0)),
    ("shapeworld", "setref"): Published((84, 2.0), (83, 1.8), (4.0, 0.7), (0.30, 0.1)),
    ("shapeworld", "concept"): Published((80, 1.9), (78, 1.3), (1.6, 0.2), (0.53, 0.0)),
    ("birds", "ref"): Published((93, 0.3), (89, 0.1), (5.9, 0.2), (0.05, 0.0)),
    ("birds", "setref"): Published((89, 0.2), (78, 0.2), (5.2, 0.1), (0.17, 0.0)),
    ("birds", "concept"): Published((88, 0.1), (73, 0.3), (4.1, 0.2), (0.26, 0.0)),
}
