"""The parts of a search: its space, and the model that guides it."""
