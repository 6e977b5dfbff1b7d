"""Trials, corpora and results, and the files that hold them."""
