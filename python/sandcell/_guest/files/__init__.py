"""Makes the working folder and the mounts behave as scripts expect, from one run to the next."""
