"""Where and when a launch's blocks ran, and what that says of its time."""
