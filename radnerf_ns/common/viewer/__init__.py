"""What both methods' parts of nerfstudio's viewer share."""
