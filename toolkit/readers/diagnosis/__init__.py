"""The steps of `diagnose`: what a trace's figures mean, and what follows from them."""
