"""The code that runs in the template and its cells."""
