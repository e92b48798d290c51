# The defaults of the fields in recipe.py: FCE-EfficientNetB0 that keeps its pretrained
# squeeze-and-excitation layers, trained on crops and scored over the whole field.
name: default
