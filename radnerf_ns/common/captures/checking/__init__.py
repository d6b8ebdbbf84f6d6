"""Checks a capture's cameras against features matched between its photographs. `corrected` is the way in."""
