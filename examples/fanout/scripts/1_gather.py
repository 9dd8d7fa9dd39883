import asyncio

customers = await list_customers()
weeks = await asyncio.gather(*(request_counts(customer) for customer in customers))
print(f"{len(customers)} customers, {sum(map(len, weeks)):,} rows")
