"""Random Machines itself: arrays in, arrays out."""
