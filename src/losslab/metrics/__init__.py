"""Logits and embeddings in, scores out."""
