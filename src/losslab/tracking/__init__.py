"""Views of the stored trials in Weights & Biases. Nothing here imports torch."""
