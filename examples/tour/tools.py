"""The shop's tools. `sandcell ui --tools` loads this file to apply an approved refund."""

import asyncio

import sandcell

ORDERS = {
    "A-1042": {"customer": "C23", "item": "Team plan, August", "cents": 12_900, "charges": 2},
    "A-1043": {"customer": "C23", "item": "Extra storage", "cents": 2_400, "charges": 1},
}


async def list_orders(customer: str) -> list[dict]:
    """A customer's orders, each with `id`, `item`, `cents` and how many `charges` were made."""
    await asyncio.sleep(0.12)
    return [{"id": id, **order} for id, order in ORDERS.items() if order["customer"] == customer]


async def add_note(customer: str, text: str) -> None:
    """Add a note to a customer's account."""
    await asyncio.sleep(0.04)


def issue_refund(order: str, amount_cents: int, message: str) -> dict:
    """Refund an order, and send the customer a message. Here it only pretends to."""
    print(f"Refunded {amount_cents} cents of {order}")
    return {"refund": f"R-{sandcell.proposal_id()}", "order": order, "cents": amount_cents}
