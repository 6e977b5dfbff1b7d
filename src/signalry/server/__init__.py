"""Live play: the rules of a sitting, and the web pages of players and researchers."""
