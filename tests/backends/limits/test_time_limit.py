"""`Limits.seconds`. Every script ends by itself within a minute."""

import asyncio
import time

import pytest

import sandcell
from tests.support.hosts import eventually, is_living, naming
from tests.support.machine import GVISOR

INTERRUPTIBLE = {
    "sleep": "time.sleep(50)",
    "loop": "end = time.time() + 50\nwhile time.time() < end: pass",
    "await": "import asyncio; await asyncio.sleep(50)",
    "tool": "await slow()",
    "lock": "import threading; threading.Event().wait(50)",
    "caught once": "try: time.sleep(50)\nexcept BaseException: pass\n'done'",
}

STUBBORN = {
    "native code": "sum(range(5 * 10**9))",
    "always caught": """
end = time.time() + 50
def wait(depth):
    while time.time() < end:
        try:
            wait(depth - 1) if depth else time.sleep(1)
        except BaseException:
            pass
wait(5)
""",
    "signals blocked": """
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
time.sleep(50)
""",
    "stopped by itself": "import os, signal; os.kill(os.getpid(), signal.SIGSTOP)",
}
if GVISOR:
    # The host is often late there, and then wakes every cell that the keeper may have stopped.
    del STUBBORN["stopped by itself"]


async def slow():
    await asyncio.sleep(50)


@pytest.mark.parametrize("how", INTERRUPTIBLE)
def test_a_script_that_can_be_interrupted_keeps_its_variables(limited, how):
    session = limited(seconds=0.5, tools=[slow])
    with pytest.raises(sandcell.LimitExceeded, match=r"0\.5 s time limit") as caught:
        session.run("import time; x = 1\n" + INTERRUPTIBLE[how])
    assert (caught.value.limit, caught.value.result.state) == ("seconds", "kept")
    assert 0.5 <= caught.value.result.duration < 20
    assert session.run("x").value == 1


@pytest.mark.parametrize("how", STUBBORN)
def test_a_script_that_cannot_be_interrupted_is_killed(limited, how):
    session = limited(seconds=0.5)
    result = session.run("import time; x = 1\n" + STUBBORN[how], raise_on_error=False)
    assert (result.error.limit, result.state) == ("seconds", "lost")
    assert result.duration < 20
    assert session.run("'x' in globals()").value is False


def test_a_timeout_keeps_the_output_and_the_calls(limited):
    session = limited(seconds=1, tools={"ping": lambda: None})
    result = session.run("import time\nprint('a'); ping(); time.sleep(50)", raise_on_error=False)
    assert result.text == (
        "Output:\na\n\n"
        "Stopped at the 1 s time limit (Limits.seconds), in line 2: "
        "print('a'); ping(); time.sleep(50)\n\n"
        "Variables are kept. 1 call to ping had already run. No files were released."
    )


def test_time_in_a_blocking_tool_counts(limited):
    # The tool blocks until the script has been interrupted.
    name, rename = naming()
    session = limited(seconds=0.3, tools={"nap": lambda: eventually(lambda: is_living(name), 10)})
    script = f"import ctypes\ntry: nap()\nfinally: {rename}"
    assert session.run(script, raise_on_error=False).error.limit == "seconds"


def test_time_between_runs_does_not_count(limited):
    session = limited(seconds=1)
    session.run("x = 1")
    time.sleep(1.2)
    assert session.run("x").value == 1
