"""The network, as functions and modules on tensors. It knows nothing of nerfstudio or of files."""
