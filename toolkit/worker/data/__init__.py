"""The values that a caller and its worker both handle: arrays, their layouts, and how they are compared."""
