"""What a worker does for a `Function`."""
