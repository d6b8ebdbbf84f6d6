"""Rad-NeRF's part of nerfstudio's viewer."""
