"""The steps of a run, each from the store to the store. The flows only arrange them."""
