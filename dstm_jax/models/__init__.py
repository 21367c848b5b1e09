"""What is believed: priors and their NumPyro declarations."""
