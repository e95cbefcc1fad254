"""The studies: ordinary workloads, each with its kernel source beside it."""
