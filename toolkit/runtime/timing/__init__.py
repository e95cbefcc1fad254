"""Timing launches on a GPU, and keeping others from disturbing that."""
