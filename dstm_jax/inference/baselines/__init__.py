"""The solvers of the models that are not a choice of two priors, and of variational LDA."""
