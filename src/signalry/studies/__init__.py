"""Configs, recipes and run folders."""
