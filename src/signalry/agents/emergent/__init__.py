"""Teachers and students who invent a language, and the channel between them."""
