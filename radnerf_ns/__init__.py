"""Rad-NeRF for nerfstudio. Every `ns-*` command imports this package, so it imports nothing itself."""
