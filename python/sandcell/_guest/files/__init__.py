"""Makes the working folder and the mounts behave as scripts expect, from one run to the next.

What a script can rely on:

- `/data` and `/out` work as well as the relative paths. In `landlock` mode Python's file functions
  and the usual readers and writers of well-known packages follow them, as do DuckDB's SQL and
  `soffice`. SQLite's SQL and other programs do not, so teach a model the relative form.
- `os.walk(".")`, `rglob` and `glob("**")` enter mounts. To `os.lstat` and to other programs, such
  as `find`, a mount is a link in the working folder.
- An accepted run's files stay in `out/`, even in a fresh cell. A failed run's changes there are
  undone, and so is its `os.chdir`. Links and special files do not come back.
- A file, mapping or SQLite connection in `out/` may stay open across a failed run, and goes on from
  what was last accepted. If that run created, removed or rewrote the file through a new `open`, the
  next run is told so on stderr, and writing through the old file object or connection raises an
  error. What an object such as a `GzipFile` holds in memory is a variable, and is not undone with
  the file.
- Tasks that a run leaves are cancelled. Threads and child processes are stopped until the next run.
  `atexit` handlers never run.
- If the policy allows any host, there is `await fetch(url, method=, params=, headers=, data=,
  json=, timeout=)`, whose response has `status`, `ok`, `headers`, `content`, `text`, `json()` and
  `raise_for_status()`. `urllib`, `requests` and `httpx` take the same path.
"""
