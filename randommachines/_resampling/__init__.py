"""The dependence among rows, and train/test splits that respect it."""
