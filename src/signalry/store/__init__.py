"""A study's trials, in a database."""
