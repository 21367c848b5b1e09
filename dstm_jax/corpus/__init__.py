"""Files and texts become counts, and counts become fixed-shape blocks."""
