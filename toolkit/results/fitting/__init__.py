"""Rules fitted to a sweep over problem sizes: a few thresholds, their loss, and their text in C++."""
