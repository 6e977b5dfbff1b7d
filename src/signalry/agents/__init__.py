"""Speakers, listeners and the channel between them."""
