"""Inside a worker: the steps from a plan to a checked time."""
