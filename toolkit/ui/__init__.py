"""Altair charts and the slider explorer."""

from .quick_import import import_jsonschema

import_jsonschema()  # before any of these modules imports Altair
