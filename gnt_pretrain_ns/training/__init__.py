"""The recipes that update the weights, and the sizes of a run."""
