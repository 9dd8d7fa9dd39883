"""What sessions cost in descriptors, and what happens when the host has none left."""

import pytest

from tests.support import ROOT
from tests.support.hosts import host

pytestmark = pytest.mark.local

LIMITED = f"""
        import resource, threading
        sys.path.append({str(ROOT)!r})
        from tests.support.hosts import eventually
        from tests.support.load import no_descriptors
        def limit(soft, hard):
            resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
        def crash(session):
            return session.run("import os; os.abort()", raise_on_error=False).state
"""


def printed(code, isolation):
    with host(LIMITED + code, isolation) as process:
        return process.communicate(timeout=100)[0].splitlines()


def test_the_pool_raises_the_soft_limit_when_its_sessions_need_that(isolation):
    code = """
        limit(128, 2048)
        with pool.session():
            print(resource.getrlimit(resource.RLIMIT_NOFILE)[0])
        sessions = [pool.session(rollback="crash") for _ in range(40)]
        print(sum(it.run("x = 1; x").value for it in sessions), {crash(it) for it in sessions})
    """
    assert printed(code, isolation) == ["128", "40 {'rolled_back'}"]


def test_at_the_hard_limit_new_sessions_are_refused_and_open_ones_work(isolation):
    code = """
        limit(128, 128)
        sessions = []
        try:
            sessions += (pool.session(rollback="crash") for _ in range(100))
        except sandcell.Error as error:
            print(error)
        write = "open('out/a', 'w').write('a')"
        print({it.run(write).files["a"].read_text() for it in sessions}, crash(sessions[0]))
    """
    refusal, results = printed(code, isolation)
    assert refusal.endswith("(os error 24); raise `ulimit -n`, or close some sessions")
    assert results == "{'a'} rolled_back"


def test_runs_go_on_and_limits_hold_while_the_host_has_no_descriptors(isolation):
    code = """
        limit(256, 256)
        policy = sandcell.Policy(limits=sandcell.Limits(memory="50MiB", processes=1))
        session = pool.session(policy=policy)
        session.run("import os, threading, time; x = 1")
        session.run("1 / 0", raise_on_error=False)
        work = "open('a', 'w').close(); os.chmod('a', 0o600); os.system('true'); time.sleep(0.2); x"
        with no_descriptors():
            print(session.run(work).value)
            grow = "b = b'x' * (200 << 20); time.sleep(30)"
            print(session.run(grow, raise_on_error=False).error.limit)
    """
    assert printed(code, isolation) == ["1", "memory"]


def test_files_and_checkpoints_wait_for_a_shortage_to_pass(isolation):
    code = """
        limit(256, 256)
        first, second = pool.session(rollback="crash"), pool.session()
        def run_out():
            def hold():
                with no_descriptors():
                    began.set()
                    time.sleep(1.5)
            began = threading.Event()
            threading.Thread(target=hold).start()
            began.wait()
        first.run("x = 1; run_out()", tools=[run_out])
        print(second.run("open('out/a', 'w').write('a')").files["a"].read_text())
        print(crash(first), first.run("x").value)
    """
    assert printed(code, isolation) == ["a", "rolled_back 1"]


def test_a_session_holds_eight_descriptors_and_none_once_it_is_closed(isolation):
    code = """
        def held():
            return len(os.listdir("/proc/self/fd"))
        def is_at_rest():
            return pool._native.usage()[0] == 4
        eventually(is_at_rest)
        before = held()
        sessions = [pool.session(rollback="crash") for _ in range(10)]
        results = [it.run("1") for it in sessions for _ in range(2)]
        print(eventually(lambda: is_at_rest() and held() == before + 80))
        for session in sessions:
            session.close()
        print(eventually(lambda: is_at_rest() and held() == before))
    """
    assert printed(code, isolation) == ["True", "True"]


@pytest.mark.one_mode
def test_a_store_that_needs_a_descriptor_says_so_and_loses_nothing(isolation, tmp_path):
    code = f"""
        store = sandcell.Store({str(tmp_path / "runs.db")!r})
        with sandcell.Pool(store=store) as own, own.session(conversation="a") as session:
            session.run("x = 1")
        other = {str(tmp_path / "other.db")!r}
        sandcell.Store(other)
        limit(256, 256)
        # The first needs a descriptor for a lock, and the second needs one for SQLite.
        for action in (lambda: store.forget("a"), lambda: sandcell.Store(other)):
            try:
                with no_descriptors():
                    action()
            except sandcell.StoreError as error:
                print(error)
        print(*(it.name for it in store.conversations()))
    """
    *refusals, kept = printed(code, isolation)
    advice = "Too many open files (os error 24); raise `ulimit -n`, or close some sessions"
    assert ([it.rpartition(": ")[2] for it in refusals], kept) == ([advice] * 2, "a")
