"""Draws from the posterior: Gibbs on the assignments, and NUTS on what the priors learn."""
