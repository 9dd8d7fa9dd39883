# Total the failed requests of C07 and C41
totals = {}
for customer in ["C07", "C41"]:
    week = await request_counts(customer)
    totals[customer] = sum(row["failed"] for row in week)
print(totals)
