"""Simulated partners, who stand in for people."""
