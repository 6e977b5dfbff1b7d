"""Runs, studies and sweeps: their configs, their folders, and the Python calls on them."""
