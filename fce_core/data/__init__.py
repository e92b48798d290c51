"""From a lab's files to batches: sources, audit, splits, stain and augmentation."""
