# Refund what C23 was charged twice for
for order in await list_orders("C23"):
    if order["charges"] > 1:
        await add_note("C23", f"Duplicate charge on {order['id']}")
        await issue_refund(
            order["id"],
            amount_cents=order["cents"] * (order["charges"] - 1),
            message=f"We charged you twice for {order['item']}.\nThe second charge is refunded.",
        )
