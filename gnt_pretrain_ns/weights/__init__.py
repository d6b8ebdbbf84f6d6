"""Weights to start from: the packaged ones, a run's, or the GNT authors'."""
