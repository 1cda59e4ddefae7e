"""The layer between tables and arrays: fitting, prediction, and the result of a fit."""
