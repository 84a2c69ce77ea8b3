"""One trial: its identity, its folder, running it."""
