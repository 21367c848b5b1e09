"""CVB0 over a short list of topics for each document."""
