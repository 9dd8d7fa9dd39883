# Check which of them exist
known = await list_customers()
print(totals, "| unknown:", [it for it in ["C07", "C41"] if it not in known])
