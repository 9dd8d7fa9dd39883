"""The one tool with consequences. `sandcell review` and `sandcell ui` take this file as --tools."""

from decimal import Decimal


def correct(week: str, seller: str, amount: Decimal) -> str:
    """Add an amount in EUR, which may be negative, to what a seller was charged for a week."""
    return f"posted {amount:+} EUR to {seller} for {week}"
