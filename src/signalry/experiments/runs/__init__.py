"""Runs, in which a teacher and a student are trained together."""
