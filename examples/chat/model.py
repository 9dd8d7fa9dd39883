"""Stands in for a model. It picks a script by a word of the message, and answers with its result.

For a real one, give the agent a name such as "openai:gpt-6.1-sol" in place of `scripted_model`.
"""

import re
from pathlib import Path

from pydantic_ai import ModelMessage, ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import AgentInfo, FunctionModel

SCRIPTS = {it.stem: it.read_text() for it in Path(__file__).with_name("scripts").glob("*.py")}


def respond(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
    last = messages[-1].parts[-1]
    if isinstance(last, ToolReturnPart):
        return ModelResponse([TextPart(last.content_items(mode="str")[0])])
    if word := next((it for it in re.findall(r"\w+", last.content.lower()) if it in SCRIPTS), None):
        return ModelResponse([ToolCallPart("run_code", {"code": SCRIPTS[word]})])
    # Like a real model, it knows of the uploads from its instructions.
    told = info.instructions.partition("About run_code:")[2]
    return ModelResponse([TextPart(f"Say one of: {', '.join(sorted(SCRIPTS))}. I am told:{told}")])


scripted_model = FunctionModel(respond, model_name="scripted")
