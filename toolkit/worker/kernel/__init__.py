"""What a worker does for a `Workload`."""
