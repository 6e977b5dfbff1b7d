"""A lab's own pictures, and servers for experiments on them."""

from contextlib import contextmanager
from pathlib import Path

from PIL import Image

from live_support import site_at
from signalry.custom import Player

EXAMPLE = Path(__file__).parent.parent / "examples/repeated_tangrams.toml"
PEOPLE = {"play_with": "people", "practice": "listener"}


class Recorder(Player):
    """It says how many trials it was told of, and picks the first picture."""

    def speak(self, board, targets, history):
        return f"told of {len(history)}"

    def listen(self, board, message, history):
        return [0]


def write_pictures(folder, names=("ant", "bee", "cat", "dog", "eel", "fox")):
    for number, name in enumerate(names):
        (path := folder / f"{name}.png").parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (30, 20), (40 * number % 256, 0, 99)).save(path)
    return folder


def write_tangrams(folder):
    """In KiloGram's layout, with drawings of our own under its names for Hawkins et al.'s."""
    (folder / "tangrams-svg").mkdir(parents=True)
    names = [f"page-{letter}" for letter in "ABCDEFGHIJKLMN"]
    for number, name in enumerate(names):
        shape = f'<polygon points="0,0 90,{6 * number} {90 - 6 * number},90 10,40"/>'
        svg = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 100 100">{shape}</svg>'
        (folder / "tangrams-svg" / f"{name}.svg").write_text(svg)
    described = ", ".join(f'"{name}": {{"annotations": []}}' for name in names)
    (folder / "full.json").write_text(f"{{{described}}}")
    return folder


@contextmanager
def lab_at(folder, database=None, clock=None, **live):
    """People play each other on the pictures in the folder, which are made if there are none."""
    if not (pictures := folder / "pictures").exists():
        write_pictures(pictures)
    settings = {"world": "folder", "data": pictures, "live": PEOPLE | live}
    with site_at(folder / "study", database, clock, **settings) as site:
        yield site


def tick(site):
    """Does now what the server does for its queue twice a second."""
    site.client.portal.call(site.client.app.state.sessions.admission.tick)


def record(person):
    return next(one for one in person.site.store.players() if one.id == person.name)
