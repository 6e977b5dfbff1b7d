"""A callback of your own. In this folder, try:

PYTHONPATH=. signalry train --set 'callbacks=callback:StopAt(accuracy=0.9)' --out runs/early
"""

from signalry.custom import Callback


class StopAt(Callback):
    """Ends a run at the first validation with this accuracy on unseen concepts."""

    def __init__(self, accuracy=0.9):
        self.accuracy = accuracy

    def __call__(self, state):
        if state.figures:  # there are none between validations
            gap = self.accuracy - state.figures["validation.accuracy.unseen"]
            state.log("gap", gap)
            if gap <= 0:
                state.stop()
