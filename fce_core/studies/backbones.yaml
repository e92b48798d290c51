description: FCE-EfficientNetB0 against standard networks under the same recipe.
recipe: fce-paper
set: {protocol: image}
axes:
  task: [binary, subtype]
  magnification: [40, 100, 200, 400]
  backbone:
    resnet50: {model: resnet50.a1_in1k}
    densenet121: {model: densenet121.ra_in1k}
    inception_v3: {model: inception_v3.tv_in1k}
    mobilenetv2: {model: mobilenetv2_100.ra_in1k}
    efficientnet_b0: {model: efficientnet_b0.ra_in1k}
    fce: {model: fce_efficientnet_b0}
metrics: [accuracy, macro_precision, macro_sensitivity, macro_f1]
sizes: true
paper:
  source: >-
    FCE Tables 4, 6 and 7, on all 7,909 images of BreakHis. As printed there: ResNet-50 and
    DenseNet-121 have the same binary rows, and DenseNet-121 has 49.84 M parameters, not its 7 M.
  columns: [accuracy, macro_precision, macro_sensitivity, macro_f1, parameters, multiply_adds]
  figures:
    binary / 40 / resnet50: [84.71, 82.20, 82.34, 82.27, 23.51, 4.13]
    binary / 100 / resnet50: [87.5, 86.44, 83.70, 84.86, 23.51, 4.13]
    binary / 200 / resnet50: [89.33, 89.12, 85.44, 86.95, 23.51, 4.13]
    binary / 400 / resnet50: [88.74, 88.33, 85.49, 86.68, 23.51, 4.13]
    binary / 40 / mobilenetv2: [97.24, 97.44, 97.93, 97.50]
    binary / 100 / mobilenetv2: [97.84, 97.20, 97.80, 97.49]
    binary / 200 / mobilenetv2: [97.02, 97.40, 95.64, 96.46]
    binary / 400 / mobilenetv2: [98.08, 97.35, 98.36, 97.83]
    binary / 40 / densenet121: [84.71, 82.20, 82.34, 82.27, 49.84, 2.90]
    binary / 100 / densenet121: [87.5, 86.44, 83.70, 84.86, 49.84, 2.90]
    binary / 200 / densenet121: [89.33, 89.12, 85.44, 86.95, 49.84, 2.90]
    binary / 400 / densenet121: [88.74, 88.33, 85.49, 86.68, 49.84, 2.90]
    binary / 40 / inception_v3: [95.24, 94.93, 93.92, 94.40, 21.79, 2.85]
    binary / 100 / inception_v3: [94.96, 93.88, 94.43, 94.14, 21.79, 2.85]
    binary / 200 / inception_v3: [96.38, 95.39, 95.98, 95.68, 21.79, 2.85]
    binary / 400 / inception_v3: [95.33, 94.43, 94.00, 94.71, 21.79, 2.85]
    binary / 40 / fce: [98.71 ± 0.63, 97.06 ± 0.67, 98.57 ± 0.27, 97.06 ± 0.97, 49.85, 0.82]
    binary / 100 / fce: [98.65 ± 0.21, 97.28 ± 0.66, 97.51 ± 0.63, 97.26 ± 0.78, 49.85, 0.82]
    binary / 200 / fce: [98.72 ± 0.42, 98.63 ± 0.63, 98.26 ± 0.76, 98.67 ± 0.46, 49.85, 0.82]
    binary / 400 / fce: [98.74 ± 0.28, 98.16 ± 0.59, 98.52 ± 0.23, 98.53 ± 0.22, 49.85, 0.82]
    binary / 40 / efficientnet_b0: ["", "", "", "", 4.01, 0.41]
    binary / 100 / efficientnet_b0: ["", "", "", "", 4.01, 0.41]
    binary / 200 / efficientnet_b0: ["", "", "", "", 4.01, 0.41]
    binary / 400 / efficientnet_b0: ["", "", "", "", 4.01, 0.41]
    subtype / 40 / resnet50: [83.16, 79.21, 86.61, 79.92, 23.51, 4.13]
    subtype / 100 / resnet50: [86.83, 79.66, 83.04, 85.01, 23.51, 4.13]
    subtype / 200 / resnet50: [80.79, 80.62, 83.79, 86.69, 23.51, 4.13]
    subtype / 400 / resnet50: [80.71, 81.55, 80.23, 79.33, 23.51, 4.13]
    subtype / 40 / mobilenetv2: [89.22, 85.84, 86.42, 87.37]
    subtype / 100 / mobilenetv2: [85.61, 84.69, 84.17, 84.06]
    subtype / 200 / mobilenetv2: [87.34, 86.90, 86.10, 85.25]
    subtype / 400 / mobilenetv2: [85.23, 83.11, 84.83, 83.68]
    subtype / 40 / densenet121: [87.97, 85.31, 86.41, 86.43, 49.84, 2.90]
    subtype / 100 / densenet121: [85.61, 82.03, 82.53, 83.23, 49.84, 2.90]
    subtype / 200 / densenet121: [85.16, 84.83, 82.65, 81.96, 49.84, 2.90]
    subtype / 400 / densenet121: [84.20, 83.64, 83.79, 83.15, 49.84, 2.90]
    subtype / 40 / inception_v3: [85.46, 83.03, 82.23, 82.14, 21.79, 2.85]
    subtype / 100 / inception_v3: [83.21, 81.77, 80.35, 80.15, 21.79, 2.85]
    subtype / 200 / inception_v3: [81.89, 88.76, 87.25, 87.02, 21.79, 2.85]
    subtype / 400 / inception_v3: [88.02, 83.52, 83.23, 83.29, 21.79, 2.85]
    subtype / 40 / fce: [95.17 ± 0.80, 95.52 ± 0.34, 95.78 ± 0.17, 94.43 ± 0.37, 49.85, 0.82]
    subtype / 100 / fce: [92.07 ± 0.74, 92.42 ± 0.21, 92.05 ± 0.70, 92.68 ± 0.95, 49.85, 0.82]
    subtype / 200 / fce: [90.45 ± 0.87, 88.67 ± 1.06, 88.50 ± 0.79, 90.35 ± 0.75, 49.85, 0.82]
    subtype / 400 / fce: [90.26 ± 0.12, 90.45 ± 0.37, 91.24 ± 0.21, 92.05 ± 0.31, 49.85, 0.82]
    subtype / 40 / efficientnet_b0: ["", "", "", "", 4.01, 0.41]
    subtype / 100 / efficientnet_b0: ["", "", "", "", 4.01, 0.41]
    subtype / 200 / efficientnet_b0: ["", "", "", "", 4.01, 0.41]
    subtype / 400 / efficientnet_b0: ["", "", "", "", 4.01, 0.41]
