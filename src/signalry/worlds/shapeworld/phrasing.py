"""What ShapeWorld's simulated partner calls colours and shapes."""

from signalry.worlds.phrasing import Phrasing

PHRASING = Phrasing(
    synonyms={
        "red": ("red", "crimson", "scarlet", "ruby"),
        "blue": ("blue", "navy", "azure", "cobalt"),
        "green": ("green", "lime", "emerald"),
        "yellow": ("yellow", "golden", "lemon"),
        "white": ("white", "ivory", "snowy"),
        "gray": ("gray", "grey", "silver", "ashen"),
        "circle": ("circle", "disc", "dot", "ball"),
        "square": ("square", "box", "tile"),
        "rectangle": ("rectangle", "bar", "brick", "oblong"),
        "ellipse": ("ellipse", "oval", "egg"),
        "triangle": ("triangle", "wedge", "pyramid"),
    },
    phrases=(
        "{colour} {shape}",
        "the {colour} {shape}",
        "a {shape} that is {colour}",
        "pick the {colour} {shape}",
        "{shape} in {colour}",
        "the {colour} one",
        "the only {shape}",
    ),
    reserved_phrases=("find something {colour} shaped like a {shape}", "my {shape} looks {colour}"),
)
