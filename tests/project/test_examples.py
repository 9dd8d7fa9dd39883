"""Each example, run as a user runs it, against answers worked out by other means."""

import csv
import io
import runpy
import subprocess
import sys
import zipfile
from collections import defaultdict
from statistics import fmean
from unittest import mock

import pandas as pd
import pytest

import sandcell
from tests.support import ROOT

EXAMPLES = ROOT / "examples"


def run_example(name, out):
    command = [sys.executable, EXAMPLES / name / "main.py", "--out", out]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def pieces(name):
    with mock.patch.object(sys, "path", [str(EXAMPLES / name), *sys.path]):
        return runpy.run_path(str(EXAMPLES / name / "main.py"))


def read_csv(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_flights(tmp_path):
    data = pieces("flights")["data_folder"]()
    names = {row["carrier"]: row["name"] for row in read_csv(data / "airlines.csv")}
    delays = defaultdict(list)
    with zipfile.ZipFile(data / "flights.csv.zip") as archive, archive.open("flights.csv") as file:
        for row in csv.DictReader(io.TextIOWrapper(file)):
            if row["arr_delay"] not in ("", "NA"):
                delays[names[row["carrier"]]].append(float(row["arr_delay"]))

    printed = run_example("flights", tmp_path)

    table = read_csv(tmp_path / "delays.csv")
    assert "336,776 flights, of which 327,346 arrived" in printed
    assert [row["airline"] for row in table] == sorted(delays, key=lambda a: -fmean(delays[a]))
    for row in table:
        minutes = delays[row["airline"]]
        late = 100 * fmean(delay >= 15 for delay in minutes)
        assert row["airline"] in printed
        assert int(row["arrivals"]) == len(minutes)
        assert float(row["mean_delay"]) == pytest.approx(fmean(minutes), abs=0.05)
        assert float(row["percent_late"]) == pytest.approx(late, abs=0.05)
    assert (tmp_path / "delays.png").read_bytes().startswith(b"\x89PNG")


def test_reconciliation(tmp_path):
    pieces("reconciliation")["write_exports"](tmp_path)
    refunds = pd.read_csv(tmp_path / "refunds.csv")
    reasons = pd.read_csv(tmp_path / "reasons.csv")
    ledger = pd.read_csv(tmp_path / "ledger.csv", index_col="seller_id")
    codes = reasons.query("chargeable == 'yes'").reason_code
    assert (len(refunds), refunds.reason_code.nunique(), len(codes)) == (6_412, 11, 4)
    due = refunds[refunds.reason_code.isin(codes)].groupby("seller_id").amount.sum()
    differences = ledger.charged.sub(due, fill_value=0).round(2)
    wrong = differences[differences != 0]
    assert (len(ledger), len(wrong)) == (2_000, 23)

    printed = run_example("reconciliation", tmp_path / "out")

    found = read_csv(tmp_path / "out" / "discrepancies.csv")
    assert {row["seller_id"]: float(row["difference"]) for row in found} == wrong.to_dict()
    assert printed.startswith(
        f"Sellers that disagree: 23. Absolute total: {wrong.abs().sum():,.2f} EUR\n"
    )

    assert "staged: 23. Refused: 0." in printed and "staged: 0. Refused: 23." in printed
    store = sandcell.Store(tmp_path / "out" / "runs.db")
    corrections = [it.arguments for it in store.proposals(status="pending")]
    assert [(it["seller"], -float(it["amount"])) for it in corrections] == list(wrong.items())
    approve = ["review", "approve", store.proposals()[0].id, "--store", tmp_path / "out/runs.db"]
    tools = ["--tools", EXAMPLES / "reconciliation" / "ledger.py"]
    subprocess.run([sys.executable, "-m", "sandcell", *approve, *tools], check=True)


def test_verification_catches_a_script_that_is_wrong_without_a_sign():
    example = pieces("reconciliation")
    reconcile, right = example["reconcile"], example["reconcile"](example["SCRIPT"]).stdout
    assert right.startswith(reconcile(example["NAIVE_SCRIPT"]).stdout.strip())
    for quirk in example["QUIRKS"]:
        assert reconcile(example["SCRIPT"], quirk).stdout == right
        with pytest.raises(sandcell.Rejected, match="the grand totals differ") as caught:
            reconcile(example["NAIVE_SCRIPT"], quirk)
        assert caught.value.result.files == {}


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        ("rows.append(rows[1])", "appear more than once"),
        ("rows[1] = 'X' + rows[1]", "not in the ledger"),
        ("rows.pop()", "grand totals differ"),
        ("rows[1] = rows[1].replace('EUR', 'USD')", "currency must be EUR"),
    ],
)
def test_each_invariant_of_the_reconciliation(spoil, words):
    example = pieces("reconciliation")
    edit = f"""
path = Path("out/discrepancies.csv")
rows = path.read_text().splitlines(keepends=True)
{spoil}
path.write_text("".join(rows))
"""
    with pytest.raises(sandcell.Rejected, match=words):
        example["reconcile"](example["SCRIPT"] + edit)


def reconcile(folder, ledger):
    (folder / "reasons.csv").write_text("reason_code,chargeable\nDAMAGED,yes\n")
    (folder / "refunds.csv").write_text(
        "refund_id,seller_id,reason_code,amount,currency\nR1,S1,DAMAGED,10.00,EUR\n"
    )
    (folder / "ledger.csv").write_bytes(ledger.encode())
    policy = sandcell.Policy(mounts={"data": folder})
    return sandcell.run(pieces("reconciliation")["SCRIPT"], policy=policy).stdout


def test_reconciliation_reads_what_a_spreadsheet_saves(tmp_path):
    ledger = "\ufeffLedger, August\r\n\r\nSeller ID;Charged;CURRENCY\r\n;;\r\n s1 ;12,50;EUR\r\n"
    assert reconcile(tmp_path, ledger) == "Sellers that disagree: 1. Absolute total: 2.50 EUR\n"


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("S1,1.234,EUR", "line 2: write the amount '1.234'"),
        ("S1,1,234.00,EUR", "line 2: 4 cells under 3 headings"),
        ("S1,1,EUR\nS1,2,EUR", "line 3: seller_id S1 appears twice"),
        ("S1,1,Euro", "line 2: write the currency 'EURO' as a code"),
        ("S1,1,EUR\nTotal,1,", "line 3: currency is empty"),
    ],
)
def test_reconciliation_names_what_is_wrong(tmp_path, rows, message):
    with pytest.raises(sandcell.ScriptError, match=f"ledger.csv, {message}"):
        reconcile(tmp_path, f"seller_id,charged,currency\n{rows}\n")


def test_fanout(tmp_path):
    rows = pd.concat(
        {name: pd.DataFrame(week) for name, week in pieces("fanout")["COUNTS"].items()}
    )
    totals = rows.groupby(level=0)[["requests", "failed"]].sum()
    percent = 100 - 100 * totals.failed / totals.requests
    missed = ", ".join(f"{name} {value:.2f}%" for name, value in percent[percent < 99.9].items())

    printed = run_example("fanout", tmp_path)

    summary = (tmp_path / "summary.txt").read_text()
    assert summary.splitlines() == [
        "40 customers, 1,680 rows",
        f"Below 99.9%: {missed}",
        "Open tickets: T-101 (C07), T-104 (C23), T-105 (C23)",
    ]
    assert printed.startswith(f"{summary}\n45 tool calls.")
