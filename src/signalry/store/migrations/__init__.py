"""Alembic's revisions of the schema. A released one is never edited."""
