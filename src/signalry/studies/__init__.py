"""Runs and studies: their configs, recipes and folders, and the Python calls on them."""
