description: One recipe under three protocols, and how much each overstates the score on new patients.
recipe: probe
axes:
  task: [binary, subtype]
  protocol:
    image: {protocol: image, folds: 5}
    official: {protocol: official, folds: 5}
    patient: {protocol: patient, folds: 5}
metrics: [balanced_accuracy, accuracy]
gap_to: patient
