"""The parts that `explore` and `live` are made of."""
