"""What is learned of a capture before training: its cameras, bounds and background."""
