"""The steps that the reader leaves out, by page and by how they start, each with its reason."""

MAKE = "it builds the package; `make test` runs these tests, and the demo's examples"
DIAGRAM = "it is a diagram"

UNRUN = {
    "ARCHITECTURE.md": {"type check": DIAGRAM, "Python package": DIAGRAM, "host": DIAGRAM},
    "README.md": {"make ": MAKE},
    "docs/batches.md": {"import ray": "it needs a cluster, so tests/compat/ray runs it"},
    "docs/chat.md": dict.fromkeys(["python main.py", "curl "], "test_chat_example.py drives it"),
    "docs/deployment.md": {"docker ": "it needs Docker", "kubectl ": "it needs a cluster"},
    "docs/quickstart.md": {"python3 -m venv": "a new environment would not have the package"},
    "docs/rust.md": {"use sandcell": "`cargo test` runs it, as a doctest of the crate"},
    "docs/tracing.md": {"invoke_agent": DIAGRAM},
}


def is_unrun(page, step):
    return step.text.startswith(tuple(UNRUN.get(page, ())))
