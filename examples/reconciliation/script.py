import csv
import re
from collections import defaultdict
from decimal import Decimal
from pathlib import Path

# At most two decimals, so that 1,234 and 1.234 are refused and never guessed at.
AMOUNT = re.compile(r"[-+]?\d+(?:[.,]\d\d?)?")
CURRENCY = re.compile(r"[A-Z]{3}")
ANSWERS = {"YES": True, "TRUE": True, "NO": False, "FALSE": False}


def read(name, *columns):
    """Yield (place, *values) for each row, in upper case. The first column is a unique key."""
    try:
        lines = Path("data", name).read_text("utf-8-sig").split("\n")
    except UnicodeDecodeError:
        raise ValueError(f"{name} is not UTF-8: save it as CSV UTF-8") from None
    rows, header = find_header(name, lines, columns)
    positions = [header.index(column) for column in columns]
    seen = set()
    for row in rows:
        if not "".join(row).strip():
            continue
        place = f"{name}, line {rows.line_num}"
        if len(row) <= max(positions) or "".join(row[len(header) :]).strip():
            raise ValueError(f"{place}: {len(row)} cells under {len(header)} headings")
        values = [row[position].strip().upper() for position in positions]
        if "" in values:
            raise ValueError(f"{place}: {columns[values.index('')]} is empty")
        if values[0] in seen:
            raise ValueError(f"{place}: {columns[0]} {values[0]} appears twice")
        seen.add(values[0])
        yield place, *values
    if not seen:
        raise ValueError(f"{name} has a header and no rows")


def find_header(name, lines, columns):
    for separator in ",;\t|":
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        for row in rows:
            header = ["_".join(cell.lower().split()) for cell in row]
            if all(header.count(column) == 1 for column in columns):
                return rows, header
    raise ValueError(f"{name} has no header with one each of {', '.join(columns)}")


def money(place, text, currency):
    if not CURRENCY.fullmatch(currency):
        raise ValueError(f"{place}: write the currency {currency!r} as a code, such as EUR")
    if not AMOUNT.fullmatch(text):
        raise ValueError(f"{place}: write the amount {text!r} in the form 1234.50")
    return Decimal(text.replace(",", "."))


chargeable = {}
for place, code, answer in read("reasons.csv", "reason_code", "chargeable"):
    if answer not in ANSWERS:
        raise ValueError(f"{place}: chargeable is {answer!r}, and must be yes or no")
    chargeable[code] = ANSWERS[answer]

due = defaultdict(Decimal)
refunds = read("refunds.csv", "refund_id", "seller_id", "reason_code", "amount", "currency")
for place, _, seller, code, amount, currency in refunds:
    if code not in chargeable:
        raise ValueError(f"{place}: the reason {code!r} is not in reasons.csv")
    if chargeable[code]:
        due[seller, currency] += money(place, amount, currency)

charged = defaultdict(Decimal)
for place, seller, amount, currency in read("ledger.csv", "seller_id", "charged", "currency"):
    charged[seller, currency] = money(place, amount, currency)

wrong = sorted(key for key in due.keys() | charged.keys() if due[key] != charged[key])
totals = defaultdict(Decimal)
with open("out/discrepancies.csv", "w", encoding="utf-8", newline="") as file:
    writer = csv.writer(file)
    writer.writerow(["seller_id", "currency", "due", "charged", "difference"])
    for key in wrong:
        difference = charged[key] - due[key]
        totals[key[1]] += abs(difference)
        writer.writerow([*key, f"{due[key]:.2f}", f"{charged[key]:.2f}", f"{difference:.2f}"])

total = " and ".join(f"{amount:,.2f} {currency}" for currency, amount in sorted(totals.items()))
print(
    f"Sellers that disagree: {len({seller for seller, _ in wrong})}. Absolute total: {total or 0}"
)
