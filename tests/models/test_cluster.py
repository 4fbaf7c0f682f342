"""A fit on real worker processes, of which one is killed while it runs."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster
from pandas.testing import assert_frame_equal

import pyrobcens as rc
from pyrobcens.data.partitioned import passes

# The pass during which a worker dies, which is one of Newton's steps.
FATAL_PASS = 4


@pytest.fixture
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as own,
    ):
        yield own


def test_a_fit_survives_the_death_of_a_worker(client, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    d = pd.DataFrame({"x": rng.normal(size=6000), "g": rng.choice(list("abc"), 6000)})
    d["y"] = (d.x + rng.normal(size=6000)).clip(0)
    dd.from_pandas(d, 6).to_parquet(tmp_path / "data")
    death, fold, made = tmp_path / "death", passes.Partitions.fold, []

    def fatal_fold(partitions, term, combine):
        made.append(term)
        is_fatal = len(made) == FATAL_PASS

        def fatal_term(part, number):
            if is_fatal and number == 3 and not death.exists():
                death.write_text(str(psutil.Process().pid))
                psutil.Process().kill()
            return term(part, number)

        return fold(partitions, fatal_term, combine)

    monkeypatch.setattr(passes.Partitions, "fold", fatal_fold)
    workers = set(client.run(lambda: psutil.Process().pid).values())
    frame = dd.read_parquet(tmp_path / "data")
    fit = rc.tobit("y ~ x + g", frame, left=0)
    assert int(death.read_text()) in workers
    assert_frame_equal(fit.tidy(), rc.tobit("y ~ x + g", d, left=0).tidy(), rtol=1e-8)
    robust = rc.mm("x ~ g", frame, cluster="g")
    assert robust.resid.std().compute() == pytest.approx(rc.mm("x ~ g", d).resid.std(), rel=1e-8)
