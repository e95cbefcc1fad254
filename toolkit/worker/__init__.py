"""The process that runs kernels and programs: its handle, its messages, and the steps of measuring."""
