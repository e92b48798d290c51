"""A file for each kind of head.

The six are those of "Leveraging Attention-Based Deep Learning in Binary Classification for
Early-Stage Breast Cancer Diagnosis", Sections 3.2 and 3.5. Unless they are balanced, they have
scikit-learn's defaults.
"""
