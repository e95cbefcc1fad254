"""Checking and timing one configuration on a device, whether it is a kernel or a function."""
