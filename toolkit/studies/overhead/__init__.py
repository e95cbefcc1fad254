"""What sharing a total costs, on a GPU and on the host."""
