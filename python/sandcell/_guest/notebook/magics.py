"""Translates what only a notebook accepts into Python: `%magic`, `!command`, `name?` and fences.

Each line stays where it was, so that errors name the right one. What cannot work is refused before
any of the script has run. The translations call `notebook.magic_helpers`.
"""

from __future__ import annotations

import ast
import linecache
import re
import tokenize
from contextlib import suppress

# The built-in name of the helpers. The type check leaves names with two underscores alone.
HELPERS = "__notebook__"
NO_PIP = "There is no pip, and nothing can be installed here."

_FENCE = r"(?:```+|~~~+)[ \t]*(?:i?python3?|py3?)?"
_MAGIC = re.compile(
    r"(?P<target>[\w.]+(?:\s*,\s*[\w.]+)*\s*=\s*)?(?P<mark>%%?(?=[a-zA-Z])|!!?)(?P<rest>.*)"
)
_HELP = r"(\?{0,2})([\w.]+(?:\[[^\]]*\][\w.]*)*)(?:\(\))?(\?{0,2})"
_INSTALLER = (
    r"(?:sudo |uv |\S*(?:python[\d.]*|executable\}\"?) -m )?"
    r"(?:pip[\d.]*|conda|mamba|apt|apt-get|uv|poetry)(?: -\S+)* "
    r"(?P<verb>install|add|update|upgrade|list|freeze|show)\b(?P<words>.*)"
)

# These set up a notebook's screen or its kernel, and change nothing that a script computes.
_IGNORED = (
    "aimport autoawait autocall automagic autoreload autosave clear colors config gui load_ext "
    "matplotlib pdb pprint precision reload_ext unload_ext xmode"
)
_SHELLS = ("bash", "cmd", "script", "sh", "sx", "system")
_MARKUP = {"html": "text/html", "latex": "text/latex", "markdown": "text/markdown"}
_MARKUP |= {"svg": "image/svg+xml"}
_INSTEAD = {
    "cat head tail wc grep": "open(path).read()",
    "cd": "os.chdir(path)",
    "cp": "shutil.copy(source, target)",
    "curl wget": "`await fetch(url)`, if the session has a network",
    "du df stat file": "os.stat(path)",
    "echo": "print(text)",
    "find tree": "glob.glob('**', recursive=True)",
    "ls ll dir": "os.listdir(path)",
    "mkdir": "os.makedirs(path, exist_ok=True)",
    "mv": "shutil.move(source, target)",
    "pwd": "os.getcwd()",
    "python python3": "runpy.run_path(path, run_name='__main__')",
    "rm rmdir": "os.remove(path) or shutil.rmtree(path)",
    "unzip tar": "shutil.unpack_archive(path, folder)",
    "zip": "shutil.make_archive(name, 'zip', folder)",
}


class _Refused(Exception):
    """The line cannot work here. The message says what does."""


def is_magic(line: str) -> bool:
    return _MAGIC.match(line.strip()) is not None


def advise_on_markdown(error: SyntaxError) -> str:
    if any(line.startswith("```") for line in linecache.getlines(error.filename or "")):
        return "Send only Python, with no Markdown around it."
    return ""


def translate(lines: list[str], name: str) -> str | None:
    """The script as Python, or None if it has nothing of a notebook's."""
    python, index = _without_prompts(lines), 0
    while index < len(python):
        text, end = python[index].strip(), index + 1
        # A command goes on after a backslash, whatever quotes it has.
        while is_magic(text) and text.endswith("\\") and end < len(python):
            text, end = f"{text[:-1]} {python[end].strip()}", end + 1
        statement: str | None
        try:
            if text.startswith("%%") and is_magic(text):
                statement, takes_body = _cell_magic(text[2:], "".join(lines[end:])[:-1])
                end = len(python) if takes_body else end
            else:
                statement = _statement(text)
        except _Refused as refusal:
            raise SyntaxError(str(refusal), (name, index + 1, None, lines[index])) from None
        if statement is None:
            index += _length_of_statement(python, index)
            continue
        margin = lines[index][: -len(lines[index].lstrip())]
        python[index:end] = [f"{margin}{statement}\n", *["\n"] * (end - index - 1)]
        index = end
    return None if python == lines else "".join(python)


def _without_prompts(lines: list[str]) -> list[str]:
    """The code of a pasted session of Python's prompt, in which other lines are old output."""
    if not next((it for it in lines if it.strip()), "").startswith(">>> "):
        return [*lines]
    return [it[4:] if it.startswith((">>> ", "... ")) else "\n" for it in lines]


def _length_of_statement(lines: list[str], start: int) -> int:
    """How many lines it takes, with its strings and brackets. Nothing in those is a magic."""
    if lines[start].lstrip()[:1] in ("", "#"):
        return 1
    rest = (lines[index] for index in range(start, len(lines)))
    with suppress(SyntaxError, tokenize.TokenError, ValueError):
        for token in tokenize.generate_tokens(lambda: next(rest, "")):
            if token.type == tokenize.NEWLINE:
                return token.start[0]
    # The compiler will report it.
    return len(lines)


def _statement(text: str) -> str | None:
    """The Python for a line that begins a statement, or None if it is left as it is."""
    if re.fullmatch(_FENCE, text, re.IGNORECASE):
        return ""
    if (match := re.fullmatch(_HELP, text)) and (marks := match[1] + match[3]):
        return f"{HELPERS}.explain({match[2]}, {len(marks) > 1})"
    if match := _MAGIC.fullmatch(text):
        target, rest = match["target"] or "", match["rest"].strip()
        if match["mark"].startswith("!"):
            # `done = !done` is a slip from another language, and the compiler points at it.
            is_negation = target and _parses(rest, "eval") and not _instead(rest)
            return None if is_negation else target + _command(rest)
        return _line_magic(target, *_split(rest))
    # IPython takes these without their mark too.
    is_command = re.fullmatch(_INSTALLER, text) or re.match(r"(ls|cat|cd|mkdir) +[\w/~.-]", text)
    return _command(text) if is_command and not _parses(text) else None


def _split(text: str) -> tuple[str, str]:
    name, rest = [*text.split(None, 1), "", ""][:2]
    return name, rest


def _parses(text: str, mode: str = "exec") -> bool:
    try:
        ast.parse(text, mode=mode)
    except (SyntaxError, ValueError):
        return False
    return True


def _command(command: str) -> str:
    """Installing is harmless to leave out. Any other command may be what the script is for."""
    steps = [re.fullmatch(_INSTALLER, " ".join(it.split())) for it in re.split("&&|;", command)]
    if all(steps) and (last := steps[-1]):
        if last["verb"] in ("list", "freeze", "show"):
            return f"{HELPERS}.list_packages({last['words']!r})"
        return f"{HELPERS}.install({' '.join(it['words'] for it in steps if it)!r})"
    other = "Python, or subprocess.run([...]) if the session allows processes"
    raise _Refused(f"Shell commands do not run here. Use {_instead(command) or other}.")


def _instead(command: str) -> str | None:
    program, rest = _split(command)
    if program.startswith("python") and rest in ("-V", "--version"):
        return "sys.version"
    return next((it for names, it in _INSTEAD.items() if program in names.split()), None)


def _line_magic(target: str, name: str, rest: str) -> str:
    if name in _IGNORED.split():
        return f"{target}None" if target else "pass"
    if name in ("time", "prun") and _parses(rest, "eval"):
        expression = ast.unparse(ast.parse(rest, mode="eval"))
        return f"{target}{HELPERS}.timed({HELPERS}.clock(), ({expression}))"
    if name in ("time", "prun") and not target:
        statement = f"with {HELPERS}.timing(): {rest}"
        return statement if _parses(statement) else f"{HELPERS}.time_once({rest!r}, globals())"
    if name == "timeit":
        statement = re.sub(r"^(?:-[nrp] ?\d+\s+|-[oqtc]\s+)*", "", rest)
        return f"{target}{HELPERS}.time_often({statement!r}, globals())"
    argument = rest.partition(" #")[0].strip().strip("'\"")
    if name in ("cd", "env", "set_env", "pwd", "who", "whos", "reset"):
        return f"{target}{HELPERS}.{name.removeprefix('set_')}({argument!r})"
    if name == "run":
        return f"{HELPERS}.run({rest!r}, globals())"
    if name in ("pinfo", "pinfo2", "pdoc", "psource"):
        return f"{HELPERS}.explain({argument}, {name in ('pinfo2', 'psource')})"
    if name in _SHELLS:
        return target + _command(rest)
    if name in ("pip", "conda", "mamba", "uv", *" ".join(_INSTEAD).split()):
        return target + _command(f"{name} {rest}")
    raise _Refused(f"The magic %{name} does not exist here. Write it as plain Python.")


def _cell_magic(line: str, body: str) -> tuple[str, bool]:
    """Its Python, and whether that takes the place of the rest of the script too."""
    name, rest = _split(line)
    name = name.lower()
    if name in ("time", "timeit", "prun"):
        return f"{HELPERS}.time_the_rest()", False
    if name == "capture":
        variable = next(filter(str.isidentifier, rest.split()), "")
        return f"{variable}{' = ' * bool(variable)}{HELPERS}.capture_the_rest()", False
    if name in ("python", "python3"):
        return "pass", False
    if name in ("writefile", "file"):
        return f"{HELPERS}.write_file({rest!r}, {body!r})", True
    if name in _MARKUP:
        return f"{HELPERS}.display({{{_MARKUP[name]!r}: {body!r}}}, raw=True)", True
    if name in _SHELLS:
        commands = [it for it in map(str.strip, body.splitlines()) if it and it[0] != "#"]
        return _command(" && ".join(commands)), True
    raise _Refused(f"The magic %%{name} does not exist here. Write it as plain Python.")
