"""What a training step is made of, and the sizes that it has."""
