import csv
import json
from collections import defaultdict

by_class = defaultdict(list)
with open("export/runs.jsonl") as lines:
    for run in map(json.loads, lines):
        by_class[run["error_class"]].append(run)

total = sum(map(len, by_class.values()))
rows = [
    (name, len(runs), f"{len(runs) / total:.1%}", runs[-1]["code"].splitlines()[0])
    for name, runs in sorted(by_class.items(), key=lambda item: -len(item[1]))
]

with open("out/failures.csv", "w", newline="") as file:
    csv.writer(file).writerows([("class", "runs", "share", "latest"), *rows])

print(f"{total} failed runs")
for name, count, share, latest in rows:
    print(f"{name:<20}{count:>4}{share:>7}  {latest}")
