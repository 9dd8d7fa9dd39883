"""Give an AI agent a computer: real CPython in a cell that the Linux kernel confines."""

from sandcell._errors import PolicyError
from sandcell._policy import Budget, Limits, Policy, Rule, Secret

__all__ = ["Budget", "Limits", "Policy", "PolicyError", "Rule", "Secret"]
