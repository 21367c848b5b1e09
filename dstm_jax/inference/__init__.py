"""How the posterior is computed: the start, the block engine and its schedule."""
