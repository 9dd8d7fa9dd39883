import pandas as pd

sales = pd.read_csv("uploads/sales.csv")


def by_region():
    return sales.groupby("region")["amount"].sum()


print(f"Loaded {len(sales)} sales.")
