"""An objective of your own. In this folder, try:

PYTHONPATH=. signalry train --set 'objectives=objective:RareSymbols(weight=0.1)' --out runs/rare
"""

import torch

from signalry.custom import Objective


class RareSymbols(Objective):
    """Makes each symbol cost more than the one before it, so that the last ones become rare."""

    def __init__(self, weight=0.05):
        self.weight = weight

    def __call__(self, batch):
        uses = batch.messages.sum(1)  # (games, symbols)
        prices = torch.linspace(0, 1, uses.shape[1], device=uses.device)
        return self.weight * batch.ramp * (uses @ prices)  # a cost for each game
