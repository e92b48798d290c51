description: Multiscale ELA against other attention layers in EfficientNet-B0.
recipe: fce-paper
set: {protocol: image}
axes:
  task: [binary, subtype]
  magnification: [40, 100, 200, 400, all]
  attention: [multiscale_ela, cbam, coordinate, eca, se]
metrics: [accuracy, macro_precision, macro_sensitivity, macro_f1]
paper:
  source: >-
    FCE Figure 8 prints no values for the rivals, so only multiscale ELA has figures, from Tables 2
    and 3, on all 7,909 images of BreakHis.
  columns: [accuracy, macro_precision, macro_sensitivity, macro_f1]
  figures:
    binary / 40 / multiscale_ela: [98.71 ± 0.63, 97.06 ± 0.67, 98.57 ± 0.27, 97.06 ± 0.97]
    binary / 100 / multiscale_ela: [98.65 ± 0.21, 97.28 ± 0.66, 97.51 ± 0.63, 97.26 ± 0.78]
    binary / 200 / multiscale_ela: [98.72 ± 0.42, 98.63 ± 0.63, 98.26 ± 0.76, 98.67 ± 0.46]
    binary / 400 / multiscale_ela: [98.74 ± 0.28, 98.16 ± 0.59, 98.52 ± 0.23, 98.53 ± 0.22]
    binary / all / multiscale_ela: [98.59 ± 0.40, 98.56 ± 0.32, 98.36 ± 0.41, 98.26 ± 0.56]
    subtype / 40 / multiscale_ela: [95.17 ± 0.80, 95.52 ± 0.34, 95.78 ± 0.17, 94.43 ± 0.37]
    subtype / 100 / multiscale_ela: [92.07 ± 0.74, 92.42 ± 0.21, 92.05 ± 0.70, 92.68 ± 0.95]
    subtype / 200 / multiscale_ela: [90.45 ± 0.87, 88.67 ± 1.06, 88.50 ± 0.79, 90.35 ± 0.75]
    subtype / 400 / multiscale_ela: [90.26 ± 0.12, 90.45 ± 0.37, 91.24 ± 0.21, 92.05 ± 0.31]
    subtype / all / multiscale_ela: [92.55 ± 0.69, 92.33 ± 0.22, 91.38 ± 0.85, 91.53 ± 0.83]
