"""The bridge survives whatever happens to R, and R does not outlive its Python."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pandas as pd
import psutil
import pytest

from reference_r import environment
from reference_r.bridge import Bridge, R, RError, RProcessError


@pytest.fixture
def bridge():
    bridge = Bridge()
    bridge.run("NULL")
    yield bridge
    bridge.close()


def test_r_has_the_pinned_versions():
    packages = ["AER", "MASS", "quantreg", "robustbase", "sandwich", "survival"]
    code = "sapply(packages, function(name) packageDescription(name)$Version)"
    found = R.run(code, {"packages": packages}).value
    pinned = [environment.PINS[f"r-{name.lower()}"].replace("_", "-") for name in packages]
    assert found == pinned
    assert R.run("format(getRversion())").value == [environment.PINS["r-base"]]


@pytest.mark.parametrize("place", ["home", "working folder", "named by variables"])
def test_start_up_files_do_not_reach_the_pinned_r(place, tmp_path, monkeypatch):
    monkeypatch.setenv("PYROBCENS_CACHE", str(environment.prefix().parent))
    profile, variables, trace = tmp_path / ".Rprofile", tmp_path / ".Renviron", tmp_path / "ran"
    profile.write_text(f"file.create('{trace}'); cat('Welcome'); Sys.setenv(FROM_PROFILE = 1)\n")
    variables.write_text(f"FROM_RENVIRON=1\nR_LIBS={tmp_path}\n")
    if place == "home":
        monkeypatch.setenv("HOME", str(tmp_path))
    elif place == "working folder":
        monkeypatch.chdir(tmp_path)
    else:
        for scope in ("", "_USER"):
            monkeypatch.setenv(f"R_PROFILE{scope}", str(profile))
            monkeypatch.setenv(f"R_ENVIRON{scope}", str(variables))
    with closing(Bridge()) as bridge:
        found = bridge.run("c(Sys.getenv(c('FROM_PROFILE', 'FROM_RENVIRON')), .libPaths())").value
    assert found == ["", "", str(environment.prefix() / "lib" / "R" / "library")]
    assert not trace.exists()


def test_numbers_cross_bit_for_bit():
    X = np.array([[np.pi, -np.inf, 5e-324], [np.nan, 2.0**62 + 1024, -0.1]])
    back = R.run("list(same = X, corner = X[1, 2])", {"X": X}).value
    np.testing.assert_array_equal(back["same"], X)
    assert back["corner"] == -np.inf


def test_factors_keep_their_levels_and_text_stays_text():
    odd = '"); stop("≤ 0.5'
    frame = pd.DataFrame({odd: pd.Categorical([10, 9, None], categories=[10, 9])})
    code = "list(name = names(d), levels = levels(d[[1]]), codes = as.integer(d[[1]]))"
    back = R.run(code, {"d": frame}).value
    assert (back["name"], back["levels"]) == ([odd], ["10", "9"])
    np.testing.assert_array_equal(back["codes"], [1, 2, np.nan])


def test_errors_and_warnings_come_back_and_r_lives_on():
    pid = R.pid
    with pytest.raises(RError, match="second") as raised:
        R.run("print('noise'); warning('first'); stop('second')")
    assert raised.value.warnings == ("first",)
    assert R.pid == pid


@pytest.mark.parametrize(
    ("code", "timeout", "message"),
    [
        ("tools::pskill(Sys.getpid(), tools::SIGKILL)", 60, "R crashed"),
        ("repeat {}", 0.2, "did not answer within 0.2 s"),
    ],
)
def test_a_lost_r_is_reported_cleared_away_and_replaced(bridge, code, timeout, message):
    pid, (scratch,) = bridge.pid, bridge.run("tempdir()").value
    with pytest.raises(RProcessError, match=message):
        bridge.run(code, timeout=timeout)
    assert not psutil.pid_exists(pid)
    assert not os.path.exists(scratch)
    assert bridge.run("1 + 1").value == 2


def test_ctrl_c_stops_r_and_the_next_call_works(bridge):
    pid = bridge.pid
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.2, signal.pthread_kill, (threading.get_ident(), signal.SIGINT)).start()
    try:
        with pytest.raises(KeyboardInterrupt, match="R was stopped"):
            bridge.run("repeat {}", timeout=30)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert not psutil.pid_exists(pid)
    assert bridge.run("1 + 1").value == 2


def test_an_r_that_died_while_idle_is_replaced(bridge):
    os.kill(bridge.pid, signal.SIGKILL)
    os.waitid(os.P_PID, bridge.pid, os.WEXITED | os.WNOWAIT)
    assert bridge.run("1 + 1").value == 2


def test_a_busy_r_ends_when_its_python_is_killed():
    program = (
        "import os, threading; from reference_r.bridge import R; R.run('NULL');"
        "print(R.pid, flush=True); threading.Timer(0.3, os.kill, (os.getpid(), 9)).start();"
        "R.run('Sys.sleep(60)')"
    )
    pid = int(subprocess.run([sys.executable, "-c", program], capture_output=True).stdout)
    for _ in range(100):
        try:
            if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
                return
        except psutil.NoSuchProcess:
            return
        threading.Event().wait(0.1)
    pytest.fail("R outlived its Python")


def test_threads_each_get_their_own_answer():
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(lambda k: R.run("2 * k", {"k": k}).value[0], range(40))
    assert list(answers) == list(range(0, 80, 2))


def _use_r_elsewhere(parents_r):
    assert R.run("Sys.getpid()").value != parents_r
    R.close()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_python_gets_an_r_of_its_own():
    (pid,) = R.run("Sys.getpid()").value
    child = multiprocessing.get_context("fork").Process(target=_use_r_elsewhere, args=(pid,))
    child.start()
    child.join()
    assert child.exitcode == 0
    assert R.run("Sys.getpid()").value == pid
