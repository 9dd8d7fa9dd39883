"""Everything a session may touch. This package checks Python types; the engine checks the rest."""

from sandcell._base.policy.budget import Budget
from sandcell._base.policy.limits import Limits
from sandcell._base.policy.policy import Policy
from sandcell._base.policy.rule import Rule
from sandcell._base.policy.secret import Secret

__all__ = ["Budget", "Limits", "Policy", "Rule", "Secret"]
