"""Whether OpenMP offload's rules choose good grids."""
