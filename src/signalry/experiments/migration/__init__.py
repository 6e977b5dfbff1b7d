"""Reads what earlier releases stored as this one would have stored it. No file is rewritten."""
