"""Support vector machines on arrays, independent of ensembles and of pandas."""
