"""The bugs of R's randomMachines 0.1.1, which `compat="0.1.1"` reproduces."""
