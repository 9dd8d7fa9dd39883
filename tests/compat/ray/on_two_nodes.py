"""`RayPool` on a real cluster. `test_ray.py` runs these."""

import contextlib
import os
import re
import tempfile
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
import ray
from ray.cluster_utils import Cluster
from ray.util.placement_group import placement_group_table

import sandcell
from sandcell._compat.ray import placement
from sandcell.ray import AsyncRayPool, RayPool
from tests.support import ROOT
from tests.support.hosts import is_living, naming, wait_until

NODE = {"num_cpus": 1, "object_store_memory": 80 << 20, "node_ip_address": "127.0.0.1"}
# Two of these fill a node.
HALF = {"CPU": 0.5}
ON_WORKER = HALF | {"worker": 1}


@pytest.fixture(scope="module")
def cluster():
    # A socket's path must be short.
    with tempfile.TemporaryDirectory(prefix="ray") as folder:
        os.environ["RAY_TMPDIR"] = folder
        cluster = Cluster()
        health = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 1000}
        cluster.add_node(**NODE, include_dashboard=False, _system_config=health)
        ray.init(address=cluster.address, _node_ip_address="127.0.0.1")
        yield cluster
        ray.shutdown()
        cluster.shutdown()


@pytest.fixture
def worker(cluster):
    """The second node, made anew if a test has killed it."""
    if not cluster.worker_nodes:
        cluster.add_node(**NODE, resources={"worker": 10})
    return next(iter(cluster.worker_nodes))


def reserved():
    """How many sessions each node has."""
    groups = placement_group_table().values()
    return Counter(it["bundles_to_node_id"][0] for it in groups if it["state"] == "CREATED")


def lose(cluster, node):
    """As when a machine goes: its servers do not outlive their cells, to report how those ended."""
    (raylet,) = node.all_processes["raylet"]
    for child in psutil.Process(raylet.process.pid).children():
        with contextlib.suppress(psutil.NoSuchProcess):
            child.kill()
    cluster.remove_node(node, allow_graceful=False)


def test_sessions_fill_both_nodes_while_tools_run_in_the_driver(worker, tmp_path):
    (tmp_path / "n.txt").write_text("7")
    options = {"tools": {"pid": os.getpid}, "policy": sandcell.Policy(mounts={"data": tmp_path})}
    with RayPool(resources=HALF) as pool:
        sessions = [pool.session(**options) for _ in range(4)]
        assert sorted(reserved().values()) == [2, 2]
        for session in sessions:
            session.run("n = open('data/n.txt').read()")
            result = session.run("open('out/n', 'w').write(n); pid()")
            assert (result.value, result.files["n"].read_text()) == (os.getpid(), "7")
        sessions[0].close()
        wait_until(lambda: reserved().total() == 3)
    wait_until(lambda: not reserved())


def test_an_item_whose_node_dies_runs_again_only_if_it_called_no_tool(cluster, worker, tmp_path):
    calls, killed = Counter(), threading.Event()

    def charge(n):
        calls[n] += 1
        killed.wait(60)

    name, rename = naming()
    # The second item calls no tool, so it shows by its name that it has begun.
    code = f"if n == 0: charge(n)\nif n == 1: {rename}; import time; time.sleep(8)\nn"
    items, store = [{"n": n} for n in range(5)], sandcell.Store(tmp_path / "runs.db")
    with ThreadPoolExecutor() as threads, RayPool(resources=ON_WORKER, store=store) as pool:
        batch = threads.submit(pool.map, code, items, tools=[charge], concurrency=2)
        wait_until(lambda: reserved()[worker.node_id] == 2 and calls)
        wait_until(lambda: is_living(name))
        lose(cluster, worker)
        cluster.add_node(**NODE, resources={"worker": 10})
        results = batch.result()
        killed.set()
    assert len(store.runs()) == len(items) + 1
    assert isinstance(results[0].error, sandcell.CellLost)
    assert ([it.tool for it in results[0].calls], calls) == (["charge"], {0: 1})
    assert [it.value for it in results[1:]] == [1, 2, 3, 4]


def test_a_batch_goes_on_with_the_node_that_is_left(cluster, worker):
    code, items = "import time\ntime.sleep(4 if n < 4 else 0)\nn", [{"n": n} for n in range(10)]
    with ThreadPoolExecutor() as threads, RayPool(resources=HALF) as pool:
        batch = threads.submit(pool.map, code, items, concurrency=4)
        wait_until(lambda: reserved()[worker.node_id] == 2)
        lose(cluster, worker)
        assert [it.value for it in batch.result()] == list(range(10))
        wait_until(lambda: not reserved())


@pytest.mark.parametrize("lost", ["node", "server"])
def test_a_conversation_outlasts_its_node_and_its_server(cluster, worker, lost, tmp_path):
    def fail():
        if lost == "node":
            lose(cluster, next(iter(cluster.worker_nodes)))
            cluster.add_node(**NODE, resources={"worker": 10})
        else:
            [server] = pool._launcher._placement._servers.values()
            ray.kill(server.actor)
            wait_until(lambda: not is_living(name))

    name, rename = naming()
    with RayPool(resources=ON_WORKER, store=tmp_path / "runs.db") as pool:
        with pool.session(conversation="chat") as session:
            session.add_file("a.txt", b"uploaded")
            session.run(f"x = 40; open('out/b.txt', 'w').write('written'); {rename}")
        # Between two turns, when the cell is warm.
        fail()
        policy = sandcell.Policy(limits=sandcell.Limits(seconds=120))
        # Ray starts a node only from the main thread, which is where a blocking tool runs.
        options = {"tools": [fail], "tool_style": "blocking", "policy": policy}
        with sandcell.CodeTool(pool, conversation="chat", **options) as tool:
            assert tool.call(f"x += 1; {rename}; x").value == 41
        with sandcell.CodeTool(pool, conversation="chat", **options) as tool:
            # And in the middle of a script.
            result = tool.call(f"x = 0; {rename}\nfail()")
            assert isinstance(result.error, sandcell.CellLost)
            later = tool.call("x + 1, open('uploads/a.txt').read(), open('out/b.txt').read()")
            assert later.value == (42, "uploaded", "written"), later.text


def test_a_script_that_crashes_its_own_cell_is_not_run_again(cluster):
    with RayPool(store=os.environ["TEST_STORE_URL"]) as pool:
        (result,) = pool.map("import os; os._exit(1)", [{}])
    assert isinstance(result.error, sandcell.CellLost)
    assert len(pool.store.runs()) == 1


async def test_an_idle_nodes_server_stops_and_comes_back(cluster, monkeypatch):
    monkeypatch.setattr(placement, "IDLE_SECONDS", 0.2)
    async with AsyncRayPool() as pool:
        wait_until(lambda: not pool._launcher._placement._servers)
        async with sandcell.AsyncCodeTool(pool) as tool:
            assert (await tool.call("1 + 1")).value == 2


def test_a_wrong_set_up_is_named_when_the_pool_starts(cluster, monkeypatch):
    with pytest.raises(sandcell.TemplateError, match=r"on the Ray node .*cannot preload 'absent'"):
        RayPool(preload=["absent"])
    monkeypatch.setattr(placement, "PLACEMENT_SECONDS", 1)
    with pytest.raises(sandcell.ServerError, match=r"Ray found no node with \{'GPU': 1\} free"):
        RayPool(resources={"GPU": 1})
    wait_until(lambda: not reserved())


def test_the_manuals_program_runs(cluster):
    page = ROOT / "docs/reference/batches.md"
    blocks = re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
    scope = {}
    exec("\n".join(blocks).replace('ray.init("auto")', ""), scope)
    assert isinstance(scope["pool"], RayPool)
