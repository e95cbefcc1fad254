"""How many vcores a hipThreads-style scheduler should have."""
