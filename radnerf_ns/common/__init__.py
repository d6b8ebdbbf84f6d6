"""What both methods use. It imports neither."""
