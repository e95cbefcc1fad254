"""Each profiler's files as a table of launches."""
