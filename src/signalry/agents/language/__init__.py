"""Agents that speak and listen in English with one set of weights."""
