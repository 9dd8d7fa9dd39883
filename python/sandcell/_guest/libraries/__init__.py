"""Adjusts libraries so that they do their usual jobs in a cell, each when it is first imported."""
