"""Live play: the server, its pages, and the rounds that people play in."""
