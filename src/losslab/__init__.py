"""Find out which loss to train your image classifier with."""
