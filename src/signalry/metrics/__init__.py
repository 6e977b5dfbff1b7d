"""Plain functions from messages and meanings to numbers."""
