# The defaults of the fields in recipe.py: balanced heads on the stages of two frozen backbones.
name: default
