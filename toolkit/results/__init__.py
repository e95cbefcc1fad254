"""The result row, the store that keeps rows, and the one rule that ranks them."""
