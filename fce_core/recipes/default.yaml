# The defaults of the fields in sections.py: balanced heads on two frozen encoders.
name: default
