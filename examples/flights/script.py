import matplotlib.pyplot as plt
import pandas as pd

flights = pd.read_csv("data/flights.csv.zip", usecols=["carrier", "arr_delay"])
airlines = pd.read_csv("data/airlines.csv").rename(columns={"name": "airline"})

# A cancelled or diverted flight has no delay, and must not count as punctual.
arrived = flights.dropna().merge(airlines, on="carrier", validate="many_to_one")
arrived["late"] = 100 * (arrived["arr_delay"] >= 15)
print(f"{len(flights):,} flights, of which {len(arrived):,} arrived")

delays = (
    arrived.groupby("airline", as_index=False)
    .agg(arrivals=("late", "size"), mean_delay=("arr_delay", "mean"), percent_late=("late", "mean"))
    .sort_values("mean_delay", ascending=False, ignore_index=True)
    .round(1)
)
delays.to_csv("out/delays.csv", index=False)

figure, axes = plt.subplots(figsize=(8, 5), layout="constrained")
axes.bar_label(axes.barh(delays["airline"], delays["mean_delay"]), fmt="%.1f", padding=3)
axes.set(title="Flights from New York, 2013", xlabel="Mean arrival delay (minutes)")
axes.margins(x=0.1, y=0.02)
axes.invert_yaxis()
axes.spines[["top", "right"]].set_visible(False)

delays
