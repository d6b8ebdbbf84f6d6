"""The model. It knows nothing of captures or of training."""
