"""Model matrices from tables and R formulas. Nothing here depends on the SVMs."""
