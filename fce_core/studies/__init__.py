"""Studies: a grid of runs that ends in one table."""
