"""GNT's part of nerfstudio's viewer."""
