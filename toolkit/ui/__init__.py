"""Altair charts and the slider explorer."""
