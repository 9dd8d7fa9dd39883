"""Records a few agent tasks, to look at and review with `sandcell ui`.

No model is called. Its turns are the files in scripts/, a pause stands in for each, and tokens are
estimated at four characters each. The cells, tool calls, files and proposals are real.
"""

import argparse
import asyncio
import os
import runpy
import shlex
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import docx
import tools

import sandcell
from sandcell import Policy, Rule
from sandcell.documents import Document

HERE = Path(__file__).parent
FANOUT = runpy.run_path(str(HERE.parent / "fanout" / "main.py"))
SCRIPTS = {path.stem: path.read_text() for path in (HERE / "scripts").glob("*.py")}
TOOLS = [*FANOUT["TOOLS"], tools.list_orders, tools.add_note, tools.issue_refund]
RULES = {"issue_refund": Rule("stage", max={"amount_cents": 15_000}), "add_note": "ask"}
PAUSE = 0.4

CLAUSES = {
    "Services": "The Supplier shall provide the services that are described in each order.",
    "Payment": "The Customer shall pay each invoice within thirty (30) days of receiving it.",
    "Interest": "Late payments bear interest at 2% a month until they are paid in full.",
}


async def supervisor(call) -> bool:
    await asyncio.sleep(PAUSE / 2)
    return True


class Agent:
    """An agent's loop, with its model's turns given in advance."""

    def __init__(self, task: sandcell.Task, tool: sandcell.AsyncCodeTool) -> None:
        self.task, self.tool = task, tool
        self.transcript = tool.description + tool.context + task.name

    async def _model_says(self, text: str) -> None:
        async with self.task.model_call("scripted model") as call:
            await asyncio.sleep(PAUSE)
            call.input_tokens, call.output_tokens = len(self.transcript) // 4, len(text) // 4
        self.transcript += text

    async def run(self, code: str, reply: str | None = None) -> None:
        await self._model_says(code + (reply or ""))
        self.transcript += (await self.tool.call(code, reply=reply)).text

    async def answer(self, text: str) -> None:
        await self._model_says(text)
        self.task.milestone("answered")


@asynccontextmanager
async def agent_for(pool: sandcell.AsyncPool, name: str, **options):
    policy = Policy(rules=RULES)
    async with (
        sandcell.AsyncCodeTool(pool, tools=TOOLS, policy=policy, replies=True, **options) as tool,
        sandcell.Task(name) as task,
    ):
        yield Agent(task, tool)


def write_contract(path: Path) -> Path:
    contract = docx.Document()
    for heading, text in CLAUSES.items():
        contract.add_heading(heading)
        contract.add_paragraph(text, style="List Number")
    path.parent.mkdir(parents=True, exist_ok=True)
    contract.save(path)
    return path


def default_store() -> str:
    """Where the `sandcell` command looks."""
    folder = os.environ.get("XDG_DATA_HOME") or "~/.local/share"
    return os.environ.get("SANDCELL_STORE") or os.path.join(folder, "sandcell", "runs.db")


async def record(store: str, out: Path) -> None:
    gather, compare, tickets = FANOUT["SCRIPTS"]
    async with sandcell.AsyncPool(store=store, preload=["pandas", "matplotlib.pyplot"]) as pool:
        async with agent_for(pool, "How many requests failed for C07 and C41?") as agent:
            await agent.run(SCRIPTS["mistake"])
            await agent.run(SCRIPTS["correction"])
            await agent.answer("C41 is not a customer. The total for C07 is above.")

        async with agent_for(pool, "Who missed the target? (three model calls)") as agent:
            await agent.run(f"{gather}\n{compare}")
            await agent.run(tickets)
            await agent.answer("C07, C18, C23 and C31 missed it; C07 and C23 have open tickets.")

        async with agent_for(pool, "Who missed the target? (one model call)") as agent:
            script = f"{gather}\n{compare}" + tickets.removeprefix("import asyncio\n")
            await agent.run(script, reply="The customers that missed it are listed above.")

        async with agent_for(pool, "Chart last week's availability") as agent:
            await agent.run(SCRIPTS["report"], reply="Here are the table and the chart.")

        checks = {"approver": supervisor, "verify": lambda result: len(result.proposals) == 1}
        async with agent_for(pool, "C23 says that they were charged twice", **checks) as agent:
            await agent.run(SCRIPTS["refund"], reply="I have asked for the second charge back.")

        documents = {"contract": Document(write_contract(out / "agreement.docx"))}
        async with agent_for(pool, "Soften the payment terms", documents=documents) as agent:
            await agent.run(
                SCRIPTS["contract"], reply="The term is 45 days, and the fee is capped."
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store", help="default: the command's own")
    parser.add_argument("--out", type=Path, default="out/tour", help="folder for the contract")
    options = parser.parse_args()
    asyncio.run(record(options.store or default_store(), options.out))

    command = [str(Path(sys.executable).with_name("sandcell")), "ui", "--tools", tools.__file__]
    command += ["--store", options.store] if options.store else []
    print("Recorded six tasks. The model's turns were scripted, and the rest really ran.")
    print(f"Two proposals await you:\n\n  {shlex.join(command)}")
