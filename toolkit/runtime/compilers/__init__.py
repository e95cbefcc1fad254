"""The compilers: hipRTC and NVRTC for GPUs, and the bundled clang for this machine."""
