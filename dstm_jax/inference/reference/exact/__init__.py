"""The true posterior of a toy corpus, by enumeration in float64."""
