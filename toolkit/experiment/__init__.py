"""Workloads, and measuring them in worker processes."""
