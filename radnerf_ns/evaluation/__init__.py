"""Rad-NeRF's part in scoring its test views."""
