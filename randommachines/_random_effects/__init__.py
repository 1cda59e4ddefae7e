"""Linear and generalized linear mixed models with independent random effects, on arrays."""
