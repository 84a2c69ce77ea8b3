"""From a folder of images and a time limit to an ordinary sweep, and from its verdict to a model."""
