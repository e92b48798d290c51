# "Leveraging Attention-Based Deep Learning in Binary Classification for Early-Stage Breast Cancer
# Diagnosis". Every field that bears on it is set here, so that tuning the defaults never changes
# it. docs/papers.md gives the choices that the paper leaves open.
validation_share: 0.2
test_share: 0.1

model: ecsanet
stages: false
companion: null

image_size: 384
crop_share: 1
whole_field: false
stain: reinhard

crop: centre
flips: true
rotation: 45
shift: 0.1
zoom: 0.2
shear: 10
stain_jitter: 0
sampling: augmix
repeats: 3

loss: cross_entropy
class_weights: false
optimizer: sgd
lr: 1e-3
weight_decay: 0.01
scheduler: plateau
plateau_patience: 5
epochs: 50
batch_size: 16
early_stop: 25

head: network
balanced_heads: false
choose_head: true
