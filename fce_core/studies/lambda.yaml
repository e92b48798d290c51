description: The focal term's share λ of the focal cosine loss, benign against malignant.
recipe: fce-paper
set: {protocol: image}
axes:
  balance: [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1]
metrics: [accuracy, balanced_accuracy]
paper:
  source: FCE Figure 9, of which the text gives only the peak, on all 7,909 images of BreakHis.
  columns: [accuracy]
  figures:
    0.4: [98.56]
