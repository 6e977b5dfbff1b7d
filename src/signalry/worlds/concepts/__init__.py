"""Concepts over a world's items, their split, and the distances between them."""
