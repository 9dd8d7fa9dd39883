"""The blocking code tool."""

from collections.abc import Awaitable, Mapping
from typing import Self, cast

from sandcell import _native
from sandcell._agents.codetool.base import BaseCodeTool
from sandcell._base.threads import wait_for
from sandcell._core.driver import OnOutput, Script
from sandcell._core.questions import PendingCall
from sandcell._core.result import Result
from sandcell._core.session import Session
from sandcell._core.snapshot import Snapshot, Upload
from sandcell._core.verify import is_awaitable
from sandcell._tools import error_pictures


class CodeTool(BaseCodeTool):
    """The one tool that an agent gets: a session, and the words that teach a model to use it.

    Variables persist in it, so give each conversation a code tool of its own. It takes either kind
    of pool, and the arguments of `Pool.session`, three of them with other defaults:
    `tool_style="async"`, `type_check=True` and `rollback="crash"`.

    Args:
        verify: As for `Session.run`, but it is asked only when a run has files, proposals or a
            reply. It finds the draft in `result.reply`.
        on_result: `on_result(result)`, blocking or async, gets every result. Without this or a
            store, a policy with `stage` rules is refused, since nobody would see the proposals.
        max_chars: The most characters in `result.text`, which must be at least 200.
        replies: Whether the model may draft its answer beside the script. `result.reply` has it
            only if the run was accepted, and the turn then needs no further model call.
        previews: With `False`, `context` has nothing of what files and documents hold.
        skills: Folders of instructions and modules, which scripts may read and import.

    ## Stubs

    - A result is described as it arrives: a dataclass or a model is a dict, an enum is its value,
      and a date is a date. A class that cannot be described is `Any`. Annotate results, since the
      type check reads the same types.
    - A function's default is shown only if it is `None`, a bool, a number, or a member of a
      `Literal` or an enum. Any other may be a secret, and reads `...`. Docstrings are shown as they
      are.
    - A type that several tools share is written once. Different types of one name become `Order`
      and `Order2`, or `OrderInput` for an argument.
    - In a script, `help(tool)` and `inspect.signature(tool)` give the parameters' names.

    To fit 24 kB, stubs first shorten their descriptions and show deeply nested types as `dict`.
    Past that, or past 100 tools, the description lists only groups with their counts. A tool's
    group is the one that its source gives, or else comes from its name or module. Scripts then have
    two more functions, which work with `await` and without:

    - `search_tools(query, limit=10)` returns the best matches, each `{"name", "summary"}`, by the
      words in names, docstrings, parameters and groups.
    - `describe_tools(names)` returns the stubs of up to 50 tools, shortened towards 7 kB. An
      unknown name gets the nearest ones.

    If one of your tools has such a name, it keeps it, and sandcell's gains an underscore.

    ## Results with no declared type

    The first time that a tool with no declared result returns something, the run's text gives the
    shape of it. With a store, later sessions find the shape in `context`.

    - A shape has keys and types, and never a value. `?` marks a key that only some dicts had, and
      `...` stands for keys that are not shown. A bare text or number is mentioned only if the
      script failed.
    - A dict whose keys are data, such as ids, addresses, dates or names, shows as `dict[str, ...]`.
    - A stored shape is dropped when the tool's parameters or declared result change, and is
      replaced when a result shows something new. A code tool reads the stored shapes once.
    - Shapes come from a tool's first 20 results in a run, and the first 30 items of each list. They
      take at most 2,000 characters of a run's text, or a third of `max_chars`, and 3,000 of the
      context.

    Other users' sessions read a stored shape, so a key is stored only with evidence that it names a
    field. Ids, addresses, dates, paths and the keys of a tally are never stored. Three cases remain
    in which nothing tells data from a field, and the key is stored:

    - a table with a single column that is named after someone, as in rows of
      `{"month": "May", "ada": 1}`;
    - a single key built from a name and a common word, as in
      `{"id": 1, "status": "ok", "ada_total": 2}`;
    - data that is spelled like a common field and stands among real ones, such as a team called
      `product`.

    Declare the result's type, and no shape is told or stored.

    ## Previews

    - A `.csv`, `.tsv`, `.psv` or `.tab` file, and a `.txt` or `.dat` that is a table, is previewed
      by its columns, types, row count and rows, with the arguments that pandas needs.
    - So is each of the first 16 sheets of an `.xlsx`, `.xlsm`, `.xlsb`, `.xls` or `.ods` workbook.
    - So is each table of a `.parquet`, `.sqlite`, `.sqlite3` or `.db` file.
    - So is each list of objects in a `.jsonl`, `.ndjson` or `.json` file.
    - So are the tables inside a `.csv.gz`, `.tsv.gz`, `.jsonl.gz` or `.zip` file.
    - A `.txt`, `.md`, `.rst`, `.sql`, other `.json` or small `.docx` file is given whole up to
      4,000 characters, and otherwise by its start.
    - A Word file in `documents=` is given whole if it is short, and otherwise by its outline.

    - Previews share 1,500 tokens among up to 32 files, at most three folders down. Every table gets
      its columns before any gets rows, and one of up to 30 rows is given whole if there is room.
    - The work does not grow with the files. Types come from the first rows, and a count that says
      "about" is an estimate. A large Parquet file among many has `...` in its rows for the columns
      that would take long to unpack, and gives each column's least and greatest value. A later
      sheet of a large workbook may have only its size, and a large `.xls`, `.xlsb` or `.ods` has no
      preview.
    - The `chardetng` and `csv-nose` libraries find the encoding and the separator. Spaces count as
      a separator, and backslashes as escapes, only where the rows then line up.
    - Tables that stand one below another each get a preview, with `skiprows` and `nrows`, if an
      empty row or a title parts them. In a file whose rows are estimated, only those near its start
      are found.
    - Hidden files are passed over, and so is a `.json`, `.txt`, `.md` or `.dat` whose name has the
      word credential, key, password, secret or token. So are the values of a column with a name
      such as `password` or `api_key`, and settings in JSON that have such a key. This goes by names
      alone.
    - A cell with the session's mounts reads the files, and needs no package for it. The host cuts
      what it says to size and quotes it. A server of an earlier version gives no previews, and nor
      does a pool that has no cell for 5 s.
    - A pool keeps each preview until its file changes. `async with AsyncCodeTool(...)` makes them
      on a thread. Its `context` never waits for a cell on an event loop: it leaves out a file that
      is new or has changed until a thread has read it, and logs a warning if the first reading
      lacks any. Outside `async with`, use `asyncio.to_thread` to read it.

    Where a file can be read in two ways, its preview says so.

    - It says `(guessed)` after an encoding, perhaps with a second one, because only UTF-8 and
      UTF-16 can be recognised for certain. With few letters to go by, cp1252 is preferred. The
      library does not know Mac Roman or the code pages of DOS, so their letters show wrongly, and
      the model is told to try them.
    - It says that long files were read only in part, because up to 48 MiB in all are checked for
      bytes that are not UTF-8, and a longer file only in samples.
    - It says that the header may be data, or the reverse, when the first row has rising numbers or
      a text that recurs below, or one word is all that begins a second table. Years in order are
      names. In a table of nothing but words, a missing header may go unnoticed.
    - It says `(or it is one column)` when the cells that spaces part could be a phrase, such as
      `Phone 15`.
    - It says `date(day or month first)` when no value settles the order.

    ## Skills

    A folder with a `SKILL.md` is an Agent Skill, and `context` has its name and description. A
    folder may also hold several skills, up to four levels down, where hidden folders and
    `node_modules` are passed over. A folder with only Python modules is a skill that is named after
    the folder, and `context` lists up to 20 of them, each with the first line of its docstring.

    A `SKILL.md` is UTF-8, of at most 1 MiB, and begins with YAML between two lines of `---`:

    - `name` is the folder's name: up to 64 lowercase letters and digits, with single hyphens
      between them.
    - `description` has 1 to 1,024 characters, and `compatibility` at most 500.
    - Other fields are ignored. In particular `allowed-tools` allows nothing: the policy decides.

    A skill that breaks these rules, or two of one name, raise a `UsageError` that names the file
    and the fix. There may be 200 skills. Their descriptions share 12,000 characters, past which the
    longest are cut. They are read when the code tool, the adapter or the command starts.

    Each skill is the folder `skills/NAME`, so no mount may be named `skills`. A run's recorded
    policy shows it as the mount `skill@NAME`. As in any mount, a link that leads out of the folder
    cannot be followed. A server is sent the folders as it is sent other mounts; one that is too old
    for skills raises a `ServerError`.

    It is also the package `skills.NAME`, with underscores for hyphens, and one in front of a
    leading digit. Modules at its top and in its `scripts/` have short names too, such as
    `import tax` or `from scripts import tax`:

    - A skill's own code gets its own module, even if another skill has one of that name.
    - For a script, the standard library and installed packages come first. A short name that
      several skills have raises an `ImportError` with the full names.

    A module that calls tools takes them as arguments, or imports them:
    `from __main__ import orders`.

    A script with a command line runs with `sys.argv` and
    `runpy.run_path(path, run_name="__main__")`. Shell scripts need processes, and nothing that a
    skill depends on is installed for it.
    """

    def call(
        self,
        code: str,
        *,
        reply: str | None = None,
        inputs: Mapping[str, object] | None = None,
        on_output: OnOutput | None = None,
    ) -> Result:
        """Run a model's script. Give the model `result.text`, whether or not the script failed.

        `inputs` and `on_output` are those of `Session.run`.

        A Markdown fence around the script is dropped, as is an indent of all its lines.
        """
        return self._run(self._script(code, reply, inputs, on_output))

    @property
    def questions(self) -> list[PendingCall]:
        """As `Session.questions`."""
        session: Session = self._open(Session)
        return session.questions

    def resume(
        self,
        answers: Mapping[str, bool] | None = None,
        *,
        by: str | None = None,
        on_output: OnOutput | None = None,
    ) -> Result:
        """As `Session.resume`. Give the model `result.text` as the result of its paused call."""
        return self._run(self._script("", None, None, on_output).resuming(answers, by))

    def _run(self, script: Script) -> Result:
        session: Session = self._open(Session)
        with error_pictures.collecting() as pictures:
            result = session._run(script)
        if is_awaitable(pending := self._deliver(result, pictures)):
            wait_for(cast(Awaitable[object], pending))
        return result

    def add_file(self, name: str, content: Upload) -> None:
        """As `Session.add_file`. From then on, `context` tells of the file."""
        self._open(Session).add_file(name, content)

    def snapshot(self) -> Snapshot:
        """As `Session.snapshot`, for the `restore=` of another code tool."""
        session: Session = self._open(Session)
        return session.snapshot()

    def _open_for_context(self) -> None:
        if self._continues and not self._closed:
            self._open(Session)

    def _engine(self) -> _native.Engine | None:
        return None if self._session is None else cast(Session, self._session)._engine

    def reset_totals(self) -> None:
        """Start the totals of rules again, as for a new run of an agent, and keep the variables.

        A `budget` that you gave stays as it is.
        """
        if self._has_totals_of_its_own():
            self._open(Session)._budget().start_again()

    def close(self) -> None:
        """Give up the cell, once any conversation is saved."""
        with self._lock:
            self._closed = True
        if self._session is not None:
            self._session.close()

    def __enter__(self) -> Self:
        self._open(Session)
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
