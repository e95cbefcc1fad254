"""Whether RCCL's rule chooses a good unroll factor."""
