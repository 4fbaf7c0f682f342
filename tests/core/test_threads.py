from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
from threadpoolctl import ThreadpoolController

import pyrobcens as rc
from pyrobcens.core.threads import one_blas_thread


def test_blas_has_one_thread_during_a_fit_and_the_users_setting_after(sixty):
    blas = ThreadpoolController().select(user_api="blas")

    def threads():
        return {library["num_threads"] for library in blas.info()}

    with blas.limit(limits=2):
        before = threads()
        assert one_blas_thread(threads)() <= {1}
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda seed: rc.mm("ys ~ x", sixty, seed=seed), range(8)))
        with pytest.raises(rc.DataError):
            rc.mm("ys ~ missing", sixty)
        assert threads() == before


def test_the_limit_is_lifted_when_the_first_fit_to_start_is_not_the_last_to_end():
    blas, started, finish = ThreadpoolController().select(user_api="blas"), Event(), Event()
    before = blas.info()

    @one_blas_thread
    def outlasting():
        started.set()
        finish.wait()

    @one_blas_thread
    def first(pool):
        pool.submit(outlasting)
        started.wait()

    for library in blas.lib_controllers:  # as a user's environment would, without holding a limit
        library.set_num_threads(2)
    try:
        with ThreadPoolExecutor(1) as pool:
            first(pool)
            finish.set()
        assert {library["num_threads"] for library in blas.info()} <= {2}
    finally:
        blas.limit(limits={library["prefix"]: library["num_threads"] for library in before})


def test_warnings_point_at_the_users_line(sixty):
    with pytest.warns(rc.CollinearityWarning) as caught:
        rc.ols("ys ~ x + I(2 * x)", sixty)
    assert caught[0].filename == __file__
