"""Worlds of a fixed stock of items: birds, folders of images, tables, and users' own."""
