"""How a sum's time follows its launch."""
