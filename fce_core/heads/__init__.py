"""From bags of embeddings to probabilities: the heads, their calibration and the choice of one."""
