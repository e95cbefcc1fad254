"""The charts of the scheduler and of traced runs."""
