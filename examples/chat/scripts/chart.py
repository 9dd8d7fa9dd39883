by_region().to_csv("out/totals.csv")
by_region().plot.bar(title="Sales by region", rot=0)
print("Here is the chart.")
