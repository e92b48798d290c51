"""The model bundle, and predicting with it."""
