"""Checks that are too slow for CI. Run each as `python -m tests.long.<name>`."""
