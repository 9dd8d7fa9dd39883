# Availability by customer, as a table and a chart
import asyncio

import matplotlib.pyplot as plt
import pandas as pd

customers = await list_customers()
weeks = await asyncio.gather(*map(request_counts, customers))
rows = pd.concat(map(pd.DataFrame, weeks), keys=customers, names=["customer"])

table = rows.groupby("customer")[["requests", "failed"]].sum()
table["availability"] = (100 * (1 - table["failed"] / table["requests"])).round(3)
table = table.sort_values("availability")
table.to_csv("out/availability.csv")

worst = 100 - table["availability"].head(10)
axes = worst.plot.bar(figsize=(7, 3.6), rot=0, title="Requests that failed (%)")
axes.axhline(0.1, color="firebrick", linestyle="--", label="target")
axes.spines[["top", "right"]].set_visible(False)
plt.tight_layout()

print(f"{(table['availability'] < 99.9).sum()} of {len(table)} customers missed 99.9%")
