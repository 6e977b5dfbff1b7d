"""Revisions of the schema of live play."""
