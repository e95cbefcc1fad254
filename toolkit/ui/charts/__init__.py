"""Altair charts that suit any kernel. Each is a value, which `show` or `live` puts on the page."""
