"""`thread_map` is a list comprehension, however its calls nest or fail."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from separator.dsp.threads import cores, thread_map

trees = st.recursive(st.integers(), lambda branches: st.lists(branches, max_size=5), max_leaves=40)
needs_two_cores = pytest.mark.skipif(cores() < 2, reason="needs two cores")


def copied(tree):
    return thread_map(copied, tree) if isinstance(tree, list) else tree


@given(st.lists(trees, min_size=1, max_size=4))
def test_nested_calls_from_several_threads_keep_their_order(forest):
    with ThreadPoolExecutor(len(forest)) as callers:
        assert list(callers.map(copied, forest, timeout=60)) == forest


@given(st.sets(st.integers(0, 19), min_size=1), st.sampled_from([ValueError, IndexError]))
def test_the_first_item_that_fails_gives_the_error(failing, kind):
    def check(item):
        if item in failing:
            raise kind(item)

    with pytest.raises(kind) as raised:
        thread_map(check, range(20))
    assert raised.value.args == (min(failing),)


@needs_two_cores
def test_two_items_run_at_once_even_after_a_failure():
    with pytest.raises(ZeroDivisionError):
        thread_map(lambda item: 1 / item, [1, 0, 1, 0])
    meeting = threading.Barrier(2, timeout=60)
    assert sorted(thread_map(lambda _: meeting.wait(), range(2))) == [0, 1]


@needs_two_cores
def test_a_call_does_not_wait_for_another_callers_work():
    busy, release = threading.Barrier(3, timeout=60), threading.Event()

    def hold(_):
        busy.wait()
        return release.wait(60)

    with ThreadPoolExecutor(1) as caller:
        held = caller.submit(thread_map, hold, range(2))
        busy.wait()
        assert thread_map(str, range(3)) == ["0", "1", "2"]
        release.set()
        assert held.result() == [True, True]
