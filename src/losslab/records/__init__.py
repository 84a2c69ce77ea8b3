"""What trials store, and how they are grouped, ranked and judged. It needs no torch."""
