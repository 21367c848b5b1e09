"""The priors, one in each file."""
