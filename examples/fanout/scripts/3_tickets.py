import asyncio

histories = await asyncio.gather(*(list_tickets(customer) for customer in missed))
still_open = [ticket for history in histories for ticket in history if ticket["status"] == "open"]
print("Open tickets:", ", ".join(f"{ticket['id']} ({ticket['customer']})" for ticket in still_open))
