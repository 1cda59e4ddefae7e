"""The solvers of an SVM's quadratic program, and the choice among them."""
