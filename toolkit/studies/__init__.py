"""The shipped studies: a folder for each, with its kernels beside it, and one registry."""
