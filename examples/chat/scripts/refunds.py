refunded = pd.read_csv("uploads/refunds.csv")["order"]
sales = sales[~sales["order"].isin(refunded)]
print(f"{len(sales)} sales are left.")
