"""Many scenes: finding and indexing them, choosing source views, and drawing training batches."""
