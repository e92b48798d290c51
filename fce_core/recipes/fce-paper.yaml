# "Focal Cosine-Enhanced EfficientNetB0". Every field that bears on it is set here, so that
# tuning the defaults never changes it. docs/papers.md gives the choices that the paper leaves open.
validation_share: 0.1
test_share: 0.2

model: fce_efficientnet_b0
attention: multiscale_ela
keep_se: false
stages: false
companion: null

image_size: 224
crop_share: 0.875
whole_field: false
stain: null

crop: random_resized
flips: true
rotation: 30
shift: 0
zoom: 0
shear: 0
stain_jitter: 0
sampling: shuffle
repeats: 1

loss: focal_cosine
class_weights: true
gamma: 2
balance: 0.4
optimizer: adam
lr: 1e-4
ela_lr_share: 1
weight_decay: 5e-4
scheduler: plateau
plateau_patience: 5
epochs: 100
batch_size: 64
early_stop: 10

head: network
balanced_heads: false
choose_head: false
