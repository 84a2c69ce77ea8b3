"""Trial folders in, verdict out. Knows only the stored files, and needs neither torch nor Hydra."""
