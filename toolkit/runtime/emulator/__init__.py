"""Run a kernel's source on the CPU, with its accesses checked."""
