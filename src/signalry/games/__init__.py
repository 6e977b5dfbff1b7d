"""Dealing boards from any world, and scoring picks."""
