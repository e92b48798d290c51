"""Fine-tuning, which yields an encoder: losses, the loop, process groups and CPU kernels."""
