"""Adjusts libraries so that they do their usual jobs in a cell, each when it is first imported.

The packages that the code tool names do their usual jobs in both modes, with these differences:

- There is no `/sys`, and of `/proc` only `cpuinfo` and `meminfo`, so `psutil` sees no process. BLAS
  and OpenMP use one thread. polars, DuckDB, OpenCV and `n_jobs=-1` use up to 8.
- Caches go to the session's own `HOME`, and end with it.
- `sqlite3.connect` and `duckdb.connect` open a database in a mount read-only. Mount an SQLite
  database's folder and not the file alone, since its latest changes may be in a `-wal` file beside
  it; the model is told when they may be missing. Connect again to see what the host has written
  since.
- Downloads need a host that the policy allows. pandas, polars and geopandas then read URLs, but
  DuckDB can neither do that nor install extensions.
- Mount NLTK's data as `nltk_data`, or put it in that folder of the environment.
- With a process allowed, `soffice --convert-to` works, with the usual filter for the extension,
  from any format but CSV. Its other uses need a socket.
"""
