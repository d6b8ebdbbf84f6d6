"""GNT's part in scoring its test views."""
