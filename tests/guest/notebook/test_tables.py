"""Tables are printed with all their columns, and a wrong column's error names the right one."""

import pytest

import sandcell

pytestmark = pytest.mark.one_mode

SALES = "df = pd.DataFrame({'Region': ['n'], 'Revenue ': [1], 'units': [2]})\n"


def wide(library, rows, columns):
    data = f"{{f'column_{{n:03}}': np.arange({rows}) + n / 8 for n in range({columns})}}"
    return f"import {library}\ndf = {library}.DataFrame({data})\n"


@pytest.mark.parametrize(
    ("library", "rows", "columns", "code"),
    [
        ("pandas", 9, 24, "print(df.head())"),
        ("pandas", 9, 24, "print(df.describe())"),
        ("pandas", 60, 24, "display(df)"),
        ("pandas", 9999, 80, "print(df)"),
        ("pandas", 9, 120, "print(df.dtypes)"),
        ("pandas", 9, 120, "print(df.columns)"),
        ("pandas", 9, 120, "df.info()"),
        ("pandas", 9, 250, "print(df)"),
        ("pandas", 9, 24, "{'first': df.head(2)}"),
        ("pandas", 3, 24, "import duckdb\nprint(duckdb.from_df(df))"),
        ("pandas", 9, 24, "pd.reset_option('display.max_columns')\nprint(df)"),
        ("pandas", 1, 24, "import rich.table\nrich.print(rich.table.Table(*df))"),
        ("pandas", 1, 24, "import rich.table\nrich.table.Table(*df)"),
        ("polars", 9, 24, "print(df.describe())"),
        ("polars", 9999, 40, "print(df)"),
    ],
)
def test_every_column_is_named_within_the_budget(run_data, library, rows, columns, code):
    text = run_data(wide(library, rows, columns) + code).text
    assert [n for n in range(columns) if f"column_{n:03}" not in text] == []
    assert "left out" not in text


@pytest.mark.parametrize("kind", ["table", "record_batch"])
def test_pyarrow_gives_the_values_of_every_column(run, kind):
    code = f"import pyarrow\nt = pyarrow.{kind}({{f'c{{n}}': [7000 + n] for n in range(24)}})\n"
    printed = run(code + "print(t)").stdout
    assert [n for n in range(7000, 7024) if str(n) not in printed] == []
    assert "7002" not in run("t.to_string(preview_cols=2)").value


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_rows_and_long_cells_are_whole_while_they_fit(run_data, library):
    code = f"import {library}\nprint({library}.DataFrame({{'a': ['x' * 150 + 'END'] * 20}}))"
    assert run_data(code).stdout.count("xEND") == 20


@pytest.mark.parametrize(("max_chars", "is_whole"), [(2_000, False), (30_000, True)])
@pytest.mark.every_mode
def test_a_table_fits_the_code_tools_budget(data_pool, max_chars, is_whole):
    with sandcell.CodeTool(data_pool, max_chars=max_chars) as tool:
        text = tool.call(f"import numpy as np\n{wide('pandas', 50, 24)}print(df)").text
    assert ("column_012" in text, "left out" in text, "\n25 " in text) == (True, False, is_whole)


def test_polars_prints_a_short_list_whole(run_data):
    assert "3, 4, 5" in run_data("import polars\nprint(polars.Series([[*range(9)]]))").stdout


def test_a_table_of_thousands_of_columns_says_what_it_leaves_out(run_data):
    text = run_data(wide("pandas", 3, 3000) + "print(df)").stdout
    assert len(text) < 7100
    assert "[3 rows x 3000 columns]" in text


@pytest.mark.parametrize(
    ("library", "option"),
    [
        ("pandas", "pd.set_option('display.max_columns', 2)"),
        ("polars", "polars.Config(tbl_cols=2)"),
    ],
)
def test_the_scripts_own_options_hold(run_data, library, option):
    text = run_data(f"{wide(library, 2, 9)}print(df) ⏎ {option}\nprint(df)").stdout
    assert ("column_000" in text, "column_004" in text) == (True, False)


def test_a_tall_array_loses_rows_and_no_columns(run_data):
    lines = run_data("a = np.arange(8000).reshape(-1, 8)\nprint(a)\nprint(repr(a))").stdout.split(
        "\n"
    )
    assert lines[2:5] == [
        " [  16   17   18   19   20   21   22   23]",
        " ...",
        " [7976 7977 7978 7979 7980 7981 7982 7983]",
    ]
    assert (lines[7], lines[10]) == (
        f"array([[{', '.join(f'{n:4}' for n in range(8))}],",
        "       ...,",
    )


@pytest.mark.parametrize(
    "code",
    [
        "df['revenue']",
        "df[['Region', 'revenue']]",
        "df[['revenue']]",
        "df.loc[:, 'revenue']",
        "df.groupby('revenue')",
        "df.groupby('Region')['revenue']",
        "df.groupby('Region').agg({'revenue': 'sum'})",
        "df.sort_values('revenue')",
        "df.drop(columns='revenue')",
        "df.dropna(subset=['revenue'])",
        "df.set_index('revenue')",
        "df.pivot_table(index='Region', values='revenue')",
        "pd.DataFrame({'revenue': [1]}).merge(df, on='revenue')",
        "df.apply(lambda row: row['revenue'], axis=1)",
        "import polars\npolars.from_pandas(df)['revenue']",
        "import polars\npolars.from_pandas(df).select('revenue')",
    ],
)
def test_a_missing_column_gets_the_nearest_and_no_frames_of_the_library(run_data, code):
    result = run_data(SALES + code)
    assert "Did you mean 'Revenue '? The " in result.text
    assert " are 'Region', 'Revenue ', 'units'.\n" in result.text
    assert result.text.count("File ") == result.text.count('File "<run ')
    assert "site-packages" in result.error.traceback


def test_the_whole_account_of_a_missing_column(run_data):
    result = run_data(SALES + "df['cost']")
    assert str(result.error) == "KeyError: 'cost'"
    assert [it for it in result.text.split("\n") if "^" not in it] == [
        "Traceback (most recent call last):",
        '  File "<run 2>", line 2, in <module>',
        "    df['cost']",
        "KeyError: 'cost'",
        "The columns are 'Region', 'Revenue ', 'units'.",
        "",
        "Variables are kept. No files were released.",
    ]


@pytest.mark.parametrize(
    ("code", "told"),
    [
        ("df.region", "Did you mean the column 'Region'?"),
        ("df.set_index('Region')['Region']", "call .reset_index() first"),
        ("df.set_index('Region').loc['N']", "Did you mean 'n'? The row labels are 'n'."),
        ("df.loc['units']", "write .loc[:, 'units']"),
        ("df.apply(lambda row: {}['k'], axis=1)", "KeyError: 'k'\n\n"),
    ],
)
def test_other_wrong_labels_get_their_own_advice(run_data, code, told):
    assert told in run_data(SALES + code).text


def test_colours_and_progress_bars_stay_out_of_the_text(run):
    code = """from tqdm import tqdm
for _ in tqdm(range(50), mininterval=0): pass
print('\\x1b[31mred\\x1b[0m')"""
    result = run(code)
    assert result.stdout == "\x1b[31mred\x1b[0m\n"
    assert result.text.startswith("Output:\nred\n\nStandard error:\n100%|")
    assert (result.text.count("%|"), "\r" in result.text) == (1, False)
