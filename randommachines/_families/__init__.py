"""All that depends on the kind of response: links, losses and calibration."""
