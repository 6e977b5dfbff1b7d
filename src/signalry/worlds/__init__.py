"""Things to talk about: images, concepts and splits."""
