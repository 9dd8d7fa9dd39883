"""Runs the fan-out and reconciliation jobs as plain tool calls and as code, and counts the cost.

Usage: python benches/tokens.py [--tokenizer NAME] [--job NAME]
       python benches/tokens.py --update-docs
       OPENAI_API_KEY=... python benches/tokens.py --model NAME [--base-url URL] [--rounds N]

Without --model, the model's turns are scripted; the tools and the scripts really run.
"""

import argparse
import asyncio
import contextlib
import csv
import importlib.util
import inspect
import json
import math
import os
import re
import statistics
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType, SimpleNamespace

from pydantic_core import to_json

import sandcell

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples"
TOKENIZER = "openai-community/gpt2"
INSTRUCTIONS = "Answer with the tools. Make independent calls in the same turn."
MOST_TURNS = 60

# The calls that a scripted model makes at once.
Turn = list[tuple[str, dict]]
# From the tools and the messages, to the model's message and the count of input tokens.
Model = Callable[[list[dict], list[dict]], Awaitable[tuple[dict, int]]]


def example(name: str) -> ModuleType:
    sys.path.append(str(EXAMPLES / name))
    spec = importlib.util.spec_from_file_location(name, EXAMPLES / name / "main.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def compact(value: object) -> str:
    return value if isinstance(value, str) else to_json(value).decode()


def scripts(*sources: str) -> list[Turn]:
    return [[("run_code", {"code": source})] for source in sources]


@dataclass
class Job:
    question: str
    plain_tools: list[Callable]
    code_options: dict
    turns: dict[str, list[Turn]]
    """For each way of doing the job."""
    answer: str
    is_right: Callable[[str], bool]
    files: dict[str, str] = field(default_factory=dict)
    """What the latest attempt wrote."""


async def fanout(_: sandcell.AsyncPool, __: Path) -> Job:
    it = example("fanout")
    missed = sorted(it.OUTAGES)
    tickets = [t["id"] for t in it.TICKETS if t["customer"] in missed and t["status"] == "open"]
    plain = [
        [("list_customers", {})],
        [("request_counts", {"customer": customer}) for customer in it.CUSTOMERS],
        [("list_tickets", {"customer": customer}) for customer in missed],
    ]
    return Job(
        "Which customers were below 99.9% availability last week, and which open tickets do they "
        "have? Name the ids of those customers and tickets, and no others.",
        it.TOOLS,
        {"tools": it.TOOLS},
        {
            "plain": plain,
            "code": scripts(*it.SCRIPTS),
            "code, one script": scripts("\n".join(it.SCRIPTS)),
        },
        f"Below the target: {', '.join(missed)}. Open tickets: {', '.join(tickets)}.",
        lambda answer: set(re.findall(r"C\d\d|T-\d+", answer)) == {*missed, *tickets},
    )


async def reconciliation(pool: sandcell.AsyncPool, folder: Path) -> Job:
    it, report, files = example("reconciliation"), "discrepancies.csv", {}
    books, policy = it.write_exports(folder), sandcell.Policy(mounts={"data": folder})
    exports = {f"data/{path.name}": path.read_text() for path in sorted(folder.iterdir())}
    async with pool.session(policy=policy) as session:
        right = await session.run(it.SCRIPT, verify=books.verify)
    expected = right.files[report].read_text()

    async def read_file(path: str) -> str:
        """The text of a file in data/."""
        return exports[path]

    async def write_file(path: str, text: str) -> str:
        """Write a file in out/."""
        files[Path(path).name] = text
        return "written"

    def sellers(text: str) -> list[str]:
        return sorted(row["seller_id"] for row in csv.DictReader(text.splitlines()))

    def is_right(_: str) -> bool:
        try:
            written = SimpleNamespace(read_text=lambda: files[report])
            books.verify(SimpleNamespace(files={report: written}))
            return sellers(files[report]) == sellers(expected)
        except (ArithmeticError, KeyError, TypeError, ValueError):
            return False

    plain = [
        [("read_file", {"path": path}) for path in exports],
        [("write_file", {"path": f"out/{report}", "text": expected})],
    ]
    return Job(
        f"Compare {', '.join(exports)}. A seller is due the sum of its refunds whose reason is "
        f"chargeable. Write the sellers that were charged another amount to out/{report}, with "
        "seller_id, currency, due, charged and difference (charged less due). How many are there?",
        [read_file, write_file],
        {"policy": policy},
        {"plain": plain, "code": scripts(it.SCRIPT)},
        right.stdout,
        is_right,
        files,
    )


JOBS = {"fan-out": fanout, "reconciliation": reconciliation}


@dataclass
class Toolbox:
    definitions: list[dict]
    instructions: str
    call: Callable[[str, dict], Awaitable[str]]


def plain_toolbox(job: Job) -> Toolbox:
    def definition(tool: Callable) -> dict:
        names = list(inspect.signature(tool).parameters)
        properties = {name: {"type": "string"} for name in names}
        schema = {"type": "object", "properties": properties, "required": names}
        return {"name": tool.__name__, "description": tool.__doc__, "parameters": schema}

    async def call(name: str, arguments: dict) -> str:
        return compact(await {it.__name__: it for it in job.plain_tools}[name](**arguments))

    return Toolbox([definition(tool) for tool in job.plain_tools], INSTRUCTIONS, call)


@contextlib.asynccontextmanager
async def toolbox(way: str, job: Job, pool: sandcell.AsyncPool) -> AsyncIterator[Toolbox]:
    if way == "plain":
        yield plain_toolbox(job)
        return
    async with sandcell.AsyncCodeTool(pool, **job.code_options) as code:

        async def call(_: str, arguments: dict) -> str:
            result = await code.call(**arguments)
            job.files.update({name: file.read_text() for name, file in result.files.items()})
            return result.text

        definition = {"name": code.name, "description": code.description, "parameters": code.schema}
        yield Toolbox([definition], f"{INSTRUCTIONS}\n{code.context}", call)


def scripted_model(turns: list[Turn], answer: str, count: Callable[[str], int]) -> Model:
    async def model(tools: list[dict], messages: list[dict]) -> tuple[dict, int]:
        texts = [compact(part) for tool in tools for part in tool.values()]
        for message in messages:
            texts.append(message["content"] or "")
            texts += [
                it for call in message.get("tool_calls", ()) for it in call["function"].values()
            ]
        tokens, done = sum(map(count, texts)), sum(it["role"] == "assistant" for it in messages)
        if done == len(turns):
            return {"role": "assistant", "content": answer}, tokens
        calls = [
            {
                "id": f"call_{done}_{number}",
                "type": "function",
                "function": {"name": name, "arguments": compact(arguments)},
            }
            for number, (name, arguments) in enumerate(turns[done])
        ]
        return {"role": "assistant", "content": None, "tool_calls": calls}, tokens

    return model


def real_model(client: object, name: str) -> Model:
    async def model(tools: list[dict], messages: list[dict]) -> tuple[dict, int]:
        response = await client.chat.completions.create(
            model=name,
            messages=messages,
            tools=[{"type": "function", "function": tool} for tool in tools],
        )
        message = response.choices[0].message.model_dump(exclude_none=True)
        return message, response.usage.prompt_tokens

    return model


@dataclass
class Attempt:
    tokens: list[int] = field(default_factory=list)
    """The input of each model call."""
    right: bool = False
    seconds: float = 0


async def attempt(way: str, job: Job, pool: sandcell.AsyncPool, model: Model) -> Attempt:
    outcome, start = Attempt(), time.perf_counter()
    job.files.clear()
    async with toolbox(way, job, pool) as box:

        async def serve(call: dict) -> dict:
            try:
                function = call["function"]
                text = await box.call(function["name"], json.loads(function["arguments"]))
            except (KeyError, TypeError, ValueError) as error:
                text = repr(error)
            return {"role": "tool", "tool_call_id": call["id"], "content": text}

        messages = [
            {"role": "system", "content": box.instructions},
            {"role": "user", "content": job.question},
        ]
        for _ in range(MOST_TURNS):
            message, tokens = await model(box.definitions, messages)
            outcome.tokens.append(tokens)
            if not message.get("tool_calls"):
                outcome.right = job.is_right(message.get("content") or "")
                break
            messages += [message, *await asyncio.gather(*map(serve, message["tool_calls"]))]
    outcome.seconds = time.perf_counter() - start
    return outcome


def row(*cells: object) -> str:
    print(line := "| " + " | ".join(map(str, cells)) + " |", flush=True)
    return line


def heading(*names: str) -> None:
    row(*names)
    print("|---" * len(names) + "|")


async def with_scripted_turns(
    jobs: dict[str, Job], pool: sandcell.AsyncPool, name: str
) -> list[str]:
    from tokenizers import Tokenizer

    try:
        tokenizer = Tokenizer.from_pretrained(name).compile()
    except OSError as error:
        sys.exit(f"Cannot download the tokenizer {name} from Hugging Face: {error}")

    def count(text: str) -> int:
        return len(tokenizer.encode(text, add_special_tokens=False).ids)

    print(f"Scripted turns; tokens by {name}.\n")
    heading("job", "way", "model calls", "input tokens", "fewer", "last request", "fewer")
    rows = []
    for title, job in jobs.items():
        plain = None
        for way, turns in job.turns.items():
            it = await attempt(way, job, pool, scripted_model(turns, job.answer, count))
            if not it.right:
                sys.exit(f"{title}, {way}: the scripted turns did not do the job")
            plain, total, last = plain or it, sum(it.tokens), it.tokens[-1]
            fewer = [
                f"{a / b:.1f}x" for a, b in [(sum(plain.tokens), total), (plain.tokens[-1], last)]
            ]
            fewer = ["", ""] if it is plain else fewer
            cells = len(it.tokens), f"{total:,}", fewer[0], f"{last:,}", fewer[1]
            rows.append(row(title, way, *cells))
    return rows


def update_docs(rows: list[str]) -> None:
    (code,) = (it for it in rows if it.startswith("| fan-out | code |"))
    for name, pattern, new in [
        ("docs/reference/measurements.md", r"(?m)^\| fan-out .*(\n\|.*)*", "\n".join(rows)),
        ("README.md", r"[\d.]+(?= times fewer input tokens)", code.split(" | ")[4].rstrip("x")),
    ]:
        text, count = re.subn(pattern, new, (ROOT / name).read_text())
        if count != 1:
            sys.exit(f"{name} must have one match of {pattern!r}, but has {count}")
        (ROOT / name).write_text(text)


async def with_real_model(
    jobs: dict[str, Job], pool: sandcell.AsyncPool, options: argparse.Namespace
) -> None:
    import openai

    print(f"{options.model}; tokens as the provider reports them; medians of finished rounds.\n")
    heading("job", "way", "correct", "model calls", "input tokens", "median s", "p90 s")
    async with openai.AsyncOpenAI(base_url=options.base_url) as client:
        model = real_model(client, options.model)
        for title, job, way in ((*it, way) for it in jobs.items() for way in ("plain", "code")):
            done = []
            for _ in range(options.rounds):
                try:
                    done.append(await attempt(way, job, pool, model))
                except openai.BadRequestError as error:
                    # Such as a request that outgrows the model's context: a wrong answer.
                    print(f"{title}, {way}: {error}", file=sys.stderr)
                except openai.APIError as error:
                    sys.exit(f"The model could not be asked: {error}")
            row(title, way, f"{sum(it.right for it in done)}/{options.rounds}", *figures(done))


def figures(done: list[Attempt]) -> list[str]:
    if not done:
        return ["-"] * 4
    seconds = sorted(it.seconds for it in done)
    return [
        f"{statistics.median(len(it.tokens) for it in done):g}",
        f"{statistics.median(sum(it.tokens) for it in done):,.0f}",
        f"{statistics.median(seconds):.2f}",
        f"{seconds[math.ceil(0.9 * len(seconds)) - 1]:.2f}",
    ]


async def main(options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        async with sandcell.AsyncPool() as pool:
            chosen = [options.job] if options.job else JOBS
            jobs = {title: await JOBS[title](pool, Path(folder)) for title in chosen}
            if options.model:
                await with_real_model(jobs, pool, options)
            else:
                rows = await with_scripted_turns(jobs, pool, options.tokenizer)
                if options.update_docs:
                    update_docs(rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--job", choices=JOBS, help="only this one")
    parser.add_argument("--tokenizer", default=TOKENIZER, help="from Hugging Face")
    parser.add_argument("--model", help="a real model; the key comes from OPENAI_API_KEY")
    parser.add_argument("--base-url", help="of any service with OpenAI's Chat Completions API")
    parser.add_argument("--rounds", type=int, default=10, help="with --model")
    parser.add_argument(
        "--update-docs", action="store_true", help="put the figures in the manual and the README"
    )
    arguments = parser.parse_args()
    if arguments.update_docs and (
        arguments.job or arguments.model or arguments.tokenizer != TOKENIZER
    ):
        parser.error("--update-docs takes no other option, since the manual states the method")
    if arguments.model and not os.environ.get("OPENAI_API_KEY"):
        parser.error("--model needs a key in OPENAI_API_KEY")
    if arguments.rounds < 1:
        parser.error("--rounds must be 1 or more")
    asyncio.run(main(arguments))
