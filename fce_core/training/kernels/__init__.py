"""Fused CPU kernels, compiled by Numba, for the layers that PyTorch runs slowly there.

EfficientNets spend most of a CPU's time moving activations through memory, not multiplying. Each
kernel does in one pass what takes PyTorch several, on float32 or bfloat16 maps with channels last.
"""
