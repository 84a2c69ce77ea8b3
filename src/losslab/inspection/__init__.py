"""Looking at a loss or at a data set before any training."""
