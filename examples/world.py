"""A world of your own: rows of dots, which differ in number and colour. In this folder, try:

PYTHONPATH=. signalry train --world 'world:Dots(most=4)' --out runs/dots
"""

from signalry.custom import Item, World

COLOURS = {"red": (1, 0, 0), "green": (0, 1, 0), "blue": (0, 0, 1), "yellow": (1, 1, 0)}
NUMBERS = ["one", "two", "three", "four", "five", "six"]


class Dots(World):
    def __init__(self, most=6):
        self.most = most

    def items(self):
        for colour, rgb in COLOURS.items():
            for count in range(1, self.most + 1):
                for start in range(5):
                    row = [start <= place < start + count for place in range(10)]
                    yield Item(
                        f"{count} {colour} from {start}",
                        attributes={"colour": colour, "count": NUMBERS[count - 1]},
                        features=[*rgb, count / 3, *row],
                        description=f"{NUMBERS[count - 1]} {colour} dots",
                    )
