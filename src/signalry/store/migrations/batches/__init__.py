"""Revisions of the schema of trials that are played in batches."""
