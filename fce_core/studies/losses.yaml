description: Three losses on FCE-EfficientNetB0, benign against malignant.
recipe: fce-paper
set: {protocol: image}
axes:
  magnification: [40, 100, 200, 400]
  loss:
    cross_entropy: {loss: cross_entropy, class_weights: false}
    focal: {loss: focal}
    focal_cosine: {loss: focal_cosine}
metrics: [accuracy, balanced_accuracy]
paper:
  source: FCE Table 5, on all 7,909 images of BreakHis.
  columns: [accuracy]
  figures:
    40 / cross_entropy: [96.49]
    40 / focal: [95.36]
    40 / focal_cosine: [98.71]
    100 / cross_entropy: [96.64]
    100 / focal: [94.72]
    100 / focal_cosine: [98.65]
    200 / cross_entropy: [98.01]
    200 / focal: [95.25]
    200 / focal_cosine: [98.72]
    400 / cross_entropy: [97.8]
    400 / focal: [94.49]
    400 / focal_cosine: [98.74]
