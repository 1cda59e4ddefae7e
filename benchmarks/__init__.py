"""Benchmarks of speed and accuracy. Run each as `python -m benchmarks.<name>`."""
