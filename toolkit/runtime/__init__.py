"""Compile, launch and time kernels, on a GPU or on the CPU emulator."""
