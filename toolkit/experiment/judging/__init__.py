"""Whether a kernel is good: beside its device's limits, and beside other versions of it."""
