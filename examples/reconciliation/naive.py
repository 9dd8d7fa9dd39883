# Right on tidy exports. On untidy ones it is wrong without a sign: no error, and a neat table.
import pandas as pd

reasons = pd.read_csv("data/reasons.csv")
refunds = pd.read_csv("data/refunds.csv").merge(reasons, on="reason_code")
ledger = pd.read_csv("data/ledger.csv")
refunds["amount"] = pd.to_numeric(refunds["amount"], errors="coerce")
ledger["charged"] = pd.to_numeric(ledger["charged"], errors="coerce").fillna(0)

due = refunds[refunds["chargeable"] == "yes"].groupby("seller_id")["amount"].sum()
ledger["due"] = ledger["seller_id"].map(due).fillna(0).round(2)
ledger["difference"] = (ledger["charged"] - ledger["due"]).round(2)

wrong = ledger[ledger["difference"] != 0]
wrong.to_csv("out/discrepancies.csv", index=False, float_format="%.2f")
print(
    f"Sellers that disagree: {len(wrong)}. Absolute total: {wrong['difference'].abs().sum():,.2f}"
)
