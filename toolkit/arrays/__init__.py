"""Helpers that work on the caller's arrays, in the caller's process. They need neither pandas nor a worker."""
