import csv
from decimal import Decimal

staged, refusals = 0, []
with open("out/discrepancies.csv", encoding="utf-8", newline="") as file:
    for row in csv.DictReader(file):
        try:
            correct(week, row["seller_id"], -Decimal(row["difference"]))
            staged += 1
        except PermissionError as refusal:
            refusals.append(str(refusal))

print(f"Corrections staged: {staged}. Refused: {len(refusals)}.", *refusals[:1])
