description: ECSAnet's own head against six classifiers on its features.
recipe: ecsanet-paper
set: {protocol: image}
axes:
  task: [binary, subtype]
  magnification: [40, 100, 200, 400]
metrics: [accuracy, weighted_precision, weighted_f1, weighted_jaccard, auc, mcc]
each_head: true
each_class: true
paper:
  source: >-
    ECSAnet Tables 5 to 9, on all 7,909 images of BreakHis. For the network's own head, its precision,
    F1 and Jaccard appear to be the malignant class's, not weighted means.
  columns: [accuracy, weighted_precision, weighted_f1, weighted_jaccard, auc, mcc]
  figures:
    binary / 40 / network: [99.52, 100.00, 99.64, 99.29, 99.99, 99.00]
    binary / 100 / network: [98.12, 97.35, 98.66, 97.35, 99.59, 96.00]
    binary / 200 / network: [98.07, 97.90, 98.59, 97.22, 99.94, 95.00]
    binary / 400 / network: [94.71, 92.75, 96.24, 92.75, 99.23, 86.00]
    binary / 40 / tree: [99.52, 99.52, 99.52, 99.04, 99.64, 99.00]
    binary / 100 / tree: [98.12, 98.12, 98.12, 96.32, 97.80, 96.00]
    binary / 200 / tree: [99.52, 99.52, 99.52, 99.04, 99.65, 99.00]
    binary / 400 / tree: [95.77, 95.79, 95.73, 91.86, 94.30, 90.24]
    binary / 40 / knn: [99.52, 99.52, 99.52, 99.04, 99.64, 99.00]
    binary / 100 / knn: [98.12, 98.12, 98.12, 96.32, 97.79, 96.00]
    binary / 200 / knn: [98.07, 98.07, 98.06, 96.20, 99.63, 98.00]
    binary / 400 / knn: [95.24, 95.39, 95.16, 90.83, 95.66, 91.00]
    binary / 40 / lda: [99.52, 99.52, 99.52, 99.04, 99.64, 99.00]
    binary / 100 / lda: [98.12, 98.12, 98.12, 96.32, 97.80, 96.00]
    binary / 200 / lda: [98.55, 98.55, 98.55, 97.14, 98.47, 98.00]
    binary / 400 / lda: [95.24, 95.28, 95.18, 90.87, 93.81, 91.00]
    binary / 40 / logistic: [99.52, 99.52, 99.52, 99.04, 99.99, 99.00]
    binary / 100 / logistic: [97.65, 97.65, 97.65, 95.42, 99.59, 96.00]
    binary / 200 / logistic: [99.52, 99.52, 99.52, 99.04, 99.89, 99.00]
    binary / 400 / logistic: [95.24, 95.28, 95.18, 90.87, 99.23, 91.00]
    binary / 40 / naive_bayes: [98.07, 98.18, 98.08, 96.24, 98.57, 98.00]
    binary / 100 / naive_bayes: [96.24, 96.38, 96.27, 92.85, 96.44, 94.00]
    binary / 200 / naive_bayes: [98.07, 98.07, 98.06, 96.20, 97.37, 98.00]
    binary / 400 / naive_bayes: [94.71, 94.89, 94.75, 90.08, 94.81, 84.00]
    binary / 40 / svm: [99.52, 99.52, 99.52, 99.04, 99.99, 99.00]
    binary / 100 / svm: [98.12, 98.12, 98.12, 96.32, 97.55, 96.00]
    binary / 200 / svm: [98.55, 98.55, 98.55, 97.14, 99.92, 98.00]
    binary / 400 / svm: [95.24, 95.39, 95.16, 90.83, 95.47, 91.00]
  class_columns: [precision, sensitivity, specificity, f1]
  class_figures:
    binary / 40 / tree / benign: [99.00, 100.00, 99.29, 99.00]
    binary / 40 / tree / malignant: [100.00, 99.00, 100.00, 100.00]
    binary / 100 / tree / benign: [97.00, 97.00, 98.64, 97.00]
    binary / 100 / tree / malignant: [99.00, 99.00, 96.97, 99.00]
    binary / 200 / tree / benign: [99.00, 100.00, 99.29, 99.00]
    binary / 200 / tree / malignant: [100.00, 99.00, 100.00, 100.00]
    binary / 400 / tree / benign: [96.00, 90.00, 98.44, 93.00]
    binary / 400 / tree / malignant: [95.00, 98.00, 90.16, 97.00]
