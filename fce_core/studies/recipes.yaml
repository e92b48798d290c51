description: The four shipped recipes, side by side.
axes:
  setting:
    binary by patient: {task: binary, protocol: patient, folds: 5}
    subtypes by patient: {task: subtype, protocol: patient, folds: 5}
    subtypes by image: {task: subtype, protocol: image}
  recipe:
    default: {base: default}
    probe: {base: probe}
    fce-paper: {base: fce-paper}
    ecsanet-paper: {base: ecsanet-paper}
seeds: [10, 11, 12]  # none of which the default recipe was tuned on
metrics: [balanced_accuracy, patient_recognition_rate, calibration_error]
intervals: true
sizes: true
