"""Images in, embedding and logits out."""
