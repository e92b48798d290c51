description: What the default recipe is made of, and what it leaves out.
axes:
  setting:
    binary by patient: {task: binary, protocol: patient, folds: 5}
    subtypes by patient: {task: subtype, protocol: patient, folds: 5}
    subtypes by image: {task: subtype, protocol: image}
  part:
    plain: {companion: null, stages: false, balanced_heads: false, head: logistic}
    balanced: {companion: null, stages: false}
    stages: {companion: null}
    default: {}
    fine-tuned: {companion: null, epochs: 6, image_size: 160, crop_share: 0.3125}
    light FCE:
      model: fce_efficientnet_b0
      attention: light_ela
      loss: focal_cosine
      ela_lr_share: 1
      companion: null
      epochs: 6
      image_size: 160
      crop_share: 0.3125
seeds: [10, 11, 12]  # none of which the default recipe was tuned on
metrics: [balanced_accuracy, patient_recognition_rate]
