"""The Optax loop on the parameters of a prior."""
