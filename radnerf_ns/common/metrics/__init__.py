"""Scores of renderings, and the pictures that go with them."""
