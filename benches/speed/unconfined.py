"""Plain CPython as a peer. It answers a script with its output, and a frame with its length."""

import contextlib
import io
import pickle
import sys

variables = {}
while sys.stdin.buffer.peek(1):
    job = pickle.load(sys.stdin.buffer)
    if isinstance(job, str):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(job, variables)
        # A cell also draws the figures that a script leaves open.
        if pyplot := sys.modules.get("matplotlib.pyplot"):
            pyplot.gcf().savefig(io.BytesIO(), format="png", bbox_inches="tight")
            pyplot.close("all")
        answer = printed.getvalue()
    else:
        answer = len(job)
    del job
    pickle.dump(answer, sys.stdout.buffer)
    sys.stdout.buffer.flush()
