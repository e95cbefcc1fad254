"""Values and pure functions: devices, occupancy and the runtimes' launch rules."""
