"""Finds the sentence that tells a model why its script failed, and what would work."""
