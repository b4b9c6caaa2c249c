"""Each fast path gives the result of the plain numpy call."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from sim.arrays import argsort_stable, factorize, make_constant, sum_runs

SMALL, HUGE = st.integers(0, 9), st.integers(2**62 - 9, 2**62 + 9)


@given(st.lists(SMALL | HUGE))
def test_argsort_stable_keeps_ties_in_order_for_keys_of_any_size(keys):
    assert argsort_stable(np.array(keys, np.int64)).tolist() == sorted(
        range(len(keys)), key=keys.__getitem__
    )


@given(st.lists(st.integers(-5, 9)) | st.lists(SMALL | HUGE))
def test_factorize_returns_the_distinct_ids_and_the_index_of_each(ids):
    distinct, indexes = factorize(np.array(ids, np.int64))
    assert distinct.tolist() == sorted(set(ids))
    assert distinct[indexes].tolist() == ids


def test_sum_runs_omits_the_rows_before_the_first_run():
    starts = np.array([1, 2, 5])
    assert sum_runs(np.arange(7), starts).tolist() == [1, 9, 11]
    assert sum_runs(make_constant(2, 7), starts).tolist() == [2, 6, 4]
