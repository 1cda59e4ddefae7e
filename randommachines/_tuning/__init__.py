"""The fit with `tune=True`. It starts in `fit.py`, and its constants are in `config.py`."""
