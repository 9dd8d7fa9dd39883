"""Give an AI agent a computer: real CPython in a cell that the Linux kernel confines."""
