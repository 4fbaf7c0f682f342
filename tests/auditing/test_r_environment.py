"""The installer, with the download replaced by a stand-in, and the message when there is no R."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

import pyrobcens as rc
from pyrobcens.auditing import runs
from reference_r import environment
from reference_r.bridge import Bridge


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PYROBCENS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def downloads(monkeypatch):
    targets = []

    async def download(target, packages):
        targets.append(target)
        target.mkdir()
        await asyncio.sleep(0.05)
        (target / "R").touch()

    monkeypatch.setattr(environment, "_download", download)
    return targets


def test_concurrent_installs_download_once(downloads):
    with ThreadPoolExecutor(3) as pool:
        folders = set(pool.map(lambda _: environment.install(), range(3)))
    assert folders == set(downloads) == {environment.prefix()}
    assert len(downloads) == 1
    assert environment.is_installed()


def test_an_interrupted_install_is_not_used_and_is_redone(downloads, monkeypatch):
    async def interrupted(target, packages):
        target.mkdir()
        (target / "half").touch()
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(environment, "_download", interrupted)
        with pytest.raises(KeyboardInterrupt):
            environment.install()
    assert not environment.is_installed()
    assert {path.name for path in environment.install().iterdir()} == {"R", "complete"}


def test_without_r_an_audit_gives_the_command_and_downloads_nothing(cache, monkeypatch):
    monkeypatch.setattr(environment, "find_spec", lambda name: None)
    monkeypatch.setattr(runs, "R", Bridge())
    with pytest.raises(rc.RUnavailableError, match="python -m reference_r install"):
        rc.audit(rc.ols("light ~ temperature", rc.datasets.stars()))
    assert not cache.exists()


def test_a_path_that_r_cannot_run_from_is_refused(downloads, monkeypatch, tmp_path):
    monkeypatch.setenv("PYROBCENS_CACHE", str(tmp_path / "my cache"))
    with pytest.raises(rc.RUnavailableError, match="has a space"):
        environment.install()
    assert not downloads


def test_a_damaged_environment_is_named(downloads):
    folder = environment.install()
    with pytest.raises(rc.RUnavailableError, match="could not be started") as raised:
        Bridge().run("NULL")
    assert str(folder) in str(raised.value)


def test_another_r_does_not_leak_into_the_pinned_one(monkeypatch):
    monkeypatch.setenv("R_LIBS", "elsewhere")
    monkeypatch.setenv("R_HOME", "elsewhere")
    assert "elsewhere" not in environment.pinned_variables().values()


def test_on_windows_the_installer_refuses_before_it_touches_anything(cache, downloads, monkeypatch):
    monkeypatch.setattr(environment, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(environment, "find_spec", lambda name: None)
    for step in (environment.install, environment.python_with_r):
        with pytest.raises(rc.RUnavailableError, match=r'Windows.*"rpy2" extra'):
            step()
    assert not downloads
    assert not cache.exists()
