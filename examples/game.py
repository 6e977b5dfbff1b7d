"""A game of your own. In this folder, try:

PYTHONPATH=. signalry train --game 'game:HardReference(attribute="shape")' --out runs/hard
"""

from signalry.custom import Game


class HardReference(Game):
    """A reference game in which every distractor shares one attribute with the target."""

    def __init__(self, attribute="colour", places=3):
        self.attribute, self.places = attribute, places

    def deal(self, items, rng):
        target = items[rng.integers(len(items))]
        value = target.attributes[self.attribute]
        alike = [
            item
            for item in items
            if item.attributes[self.attribute] == value and item.attributes != target.attributes
        ]
        distractors = [alike[n] for n in rng.choice(len(alike), self.places - 1, replace=False)]
        return self.lay_out(rng, [target, *distractors], targets=[target])
