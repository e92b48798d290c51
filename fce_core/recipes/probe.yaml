# A first answer: the default recipe with one backbone, on smaller images.
companion: null
image_size: 256
crop_share: 1
