description: What each part of FCE-EfficientNetB0 adds.
recipe: fce-paper
set: {protocol: image}
axes:
  task: [binary, subtype]
  magnification: [40, 100, 200, 400, all]
  rung:
    b0: {attention: se, loss: cross_entropy, class_weights: false, pretrained: false}
    b0+ela: {loss: cross_entropy, class_weights: false, pretrained: false}
    b0+ela+loss: {pretrained: false}
    b0+ela+loss+imagenet: {}
metrics: [accuracy, macro_precision, macro_sensitivity, macro_f1]
paper:
  source: FCE Tables 2 and 3, on all 7,909 images of BreakHis.
  columns: [accuracy, macro_precision, macro_sensitivity, macro_f1]
  figures:
    binary / 40 / b0: [89.22 ± 1.08, 87.84 ± 1.88, 87.08 ± 0.62, 87.38 ± 1.0]
    binary / 40 / b0+ela: [90.47 ± 1.23, 89.65 ± 0.94, 88.35 ± 2.62, 88.85 ± 1.70]
    binary / 40 / b0+ela+loss: [96.54 ± 0.50, 96.69 ± 0.90, 94.27 ± 0.15, 94.61 ± 0.50]
    binary / 40 / b0+ela+loss+imagenet: [98.71 ± 0.63, 97.06 ± 0.67, 98.57 ± 0.27, 97.06 ± 0.97]
    binary / 100 / b0: [89.21 ± 2.41, 87.30 ± 2.32, 87.55 ± 3.89, 87.34 ± 3.13]
    binary / 100 / b0+ela: [91.37 ± 0.98, 89.32 ± 1.51, 91.18 ± 2.77, 90.14 ± 1.12]
    binary / 100 / b0+ela+loss: [95.33 ± 1.80, 94.71 ± 1.77, 95.57 ± 0.45, 95.66 ± 1.69]
    binary / 100 / b0+ela+loss+imagenet: [98.65 ± 0.21, 97.28 ± 0.66, 97.51 ± 0.63, 97.26 ± 0.78]
    binary / 200 / b0: [92.81 ± 1.53, 91.85 ± 1.79, 91.33 ± 2.09, 91.54 ± 1.85]
    binary / 200 / b0+ela: [93.14 ± 0.62, 91.99 ± 0.68, 92.75 ± 1.22, 92.09 ± 0.76]
    binary / 200 / b0+ela+loss: [96.40 ± 0.87, 95.21 ± 1.01, 97.06 ± 0.52, 95.67 ± 0.89]
    binary / 200 / b0+ela+loss+imagenet: [98.72 ± 0.42, 98.63 ± 0.63, 98.26 ± 0.76, 98.67 ± 0.46]
    binary / 400 / b0: [91.85 ± 1.44, 90.82 ± 2.14, 90.96 ± 1.92, 90.74 ± 1.60]
    binary / 400 / b0+ela: [92.03 ± 0.99, 90.96 ± 1.48, 91.53 ± 1.95, 91.03 ± 1.20]
    binary / 400 / b0+ela+loss: [96.35 ± 1.15, 96.01 ± 1.70, 97.24 ± 0.67, 97.14 ± 1.13]
    binary / 400 / b0+ela+loss+imagenet: [98.74 ± 0.28, 98.16 ± 0.59, 98.52 ± 0.23, 98.53 ± 0.22]
    binary / all / b0: [93.78 ± 0.66, 93.45 ± 0.17, 91.99 ± 1.44, 92.64 ± 0.89]
    binary / all / b0+ela: [94.22 ± 0.60, 93.94 ± 0.84, 93.08 ± 0.52, 93.25 ± 0.68]
    binary / all / b0+ela+loss: [95.50 ± 0.56, 96.85 ± 0.81, 96.31 ± 0.49, 97.57 ± 0.52]
    binary / all / b0+ela+loss+imagenet: [98.59 ± 0.40, 98.56 ± 0.32, 98.36 ± 0.41, 98.26 ± 0.56]
    subtype / 40 / b0: [68.84 ± 0.82, 64.25 ± 2.91, 59.63 ± 2.22, 59.63 ± 3.32]
    subtype / 40 / b0+ela: [76.94 ± 0.89, 72.21 ± 1.83, 69.87 ± 1.16, 70.33 ± 1.13]
    subtype / 40 / b0+ela+loss: [86.23 ± 0.23, 90.98 ± 0.38, 88.26 ± 0.65, 89.31 ± 0.18]
    subtype / 40 / b0+ela+loss+imagenet: [95.17 ± 0.80, 95.52 ± 0.34, 95.78 ± 0.17, 94.43 ± 0.37]
    subtype / 100 / b0: [65.83 ± 2.07, 62.13 ± 1.67, 63.78 ± 1.65, 62.11 ± 2.26]
    subtype / 100 / b0+ela: [74.18 ± 1.37, 69.90 ± 1.22, 71.38 ± 1.43, 69.88 ± 1.23]
    subtype / 100 / b0+ela+loss: [90.31 ± 0.86, 90.37 ± 0.24, 89.63 ± 0.62, 90.20 ± 0.72]
    subtype / 100 / b0+ela+loss+imagenet: [92.07 ± 0.74, 92.42 ± 0.21, 92.05 ± 0.70, 92.68 ± 0.95]
    subtype / 200 / b0: [68.65 ± 1.10, 61.48 ± 1.49, 62.29 ± 1.31, 60.72 ± 1.35]
    subtype / 200 / b0+ela: [73.20 ± 0.88, 67.14 ± 1.05, 65.60 ± 0.97, 65.75 ± 0.98]
    subtype / 200 / b0+ela+loss: [88.44 ± 0.89, 86.44 ± 0.24, 86.74 ± 0.08, 86.88 ± 0.03]
    subtype / 200 / b0+ela+loss+imagenet: [90.45 ± 0.87, 88.67 ± 1.06, 88.50 ± 0.79, 90.35 ± 0.75]
    subtype / 400 / b0: [66.48 ± 1.20, 59.04 ± 1.10, 56.76 ± 1.60, 57.05 ± 1.33]
    subtype / 400 / b0+ela: [69.69 ± 1.13, 63.51 ± 1.40, 64.93 ± 2.75, 63.93 ± 1.77]
    subtype / 400 / b0+ela+loss: [89.17 ± 0.54, 89.38 ± 0.94, 85.64 ± 0.45, 87.61 ± 0.43]
    subtype / 400 / b0+ela+loss+imagenet: [90.26 ± 0.12, 90.45 ± 0.37, 91.24 ± 0.21, 92.05 ± 0.31]
    subtype / all / b0: [78.49 ± 1.59, 74.69 ± 2.52, 75.18 ± 1.13, 74.44 ± 1.78]
    subtype / all / b0+ela: [79.58 ± 0.62, 75.93 ± 0.85, 75.21 ± 0.96, 76.26 ± 0.89]
    subtype / all / b0+ela+loss: [90.49 ± 0.99, 90.14 ± 0.75, 90.48 ± 0.02, 89.63 ± 0.94]
    subtype / all / b0+ela+loss+imagenet: [92.55 ± 0.69, 92.33 ± 0.22, 91.38 ± 0.85, 91.53 ± 0.83]
