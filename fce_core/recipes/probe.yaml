# A first answer: the hybrid heads on a frozen backbone's view of the whole field.
model: efficientnet_b0.ra_in1k
frozen: true
image_size: 512
crop_share: 1
whole_field: true
head: logistic
