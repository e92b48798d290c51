"""From images to embeddings: specifications, presets, weights, transforms and back ends."""
