"""The steps that the reader leaves out, by page and by how they start, each with its reason."""

MAKE = "it builds the package or runs these tests, as CI does"
DIAGRAM = "it is a diagram"

UNRUN = {
    "ARCHITECTURE.md": {"type check": DIAGRAM, "Python package": DIAGRAM, "host": DIAGRAM},
    "CONTRIBUTING.md": {
        **dict.fromkeys(["make ", "PATH=", ".ci/run", ".venv/bin/pytest"], MAKE),
        ".venv/bin/python benches/": "it rewrites the manual; test_figures.py tries it on a copy",
    },
    "README.md": {"make ": MAKE},
    "docs/guides/deploy.md": {
        "docker ": "it needs Docker",
        "kubectl ": "it needs a cluster",
        "sandcell image": "it downloads a base, so tests/backends/container builds on its own",
        "sandcell run --image": "it needs that image",
    },
    "docs/reference/batches.md": {"import ray": "it needs a cluster, so tests/compat/ray runs it"},
    "docs/reference/rust.md": {"use sandcell": "`cargo test` runs it, as a doctest of the crate"},
    "docs/tutorial.md": {"python3 -m venv": "a new environment would not have the package"},
}


def is_unrun(page, step):
    return step.text.startswith(tuple(UNRUN.get(page, ())))
