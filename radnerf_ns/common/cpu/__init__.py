"""What numba kernels are built from: explicit vectors, small matrix products, and a way to call them on tensors."""
