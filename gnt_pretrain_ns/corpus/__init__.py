"""Many scenes: verdict and indexing them, choosing source views, and drawing training batches."""
