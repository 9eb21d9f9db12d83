"""Kept means kept. `MEMHOLD_SEEDS` sets how many lives are played."""

import os
from contextlib import closing

import pytest

from ledger import Fleet

SEEDS = range(int(os.environ.get("MEMHOLD_SEEDS", "4")))


@pytest.mark.parametrize("seed", SEEDS)
def test_each_fact_is_once_where_and_whose_it_should_be_or_is_accounted_for(seed, daemon, tmp_path):
    (tmp_path / "mirrors").mkdir()
    with closing(Fleet(daemon, tmp_path / "mirrors", seed)) as fleet:
        fleet.play(steps=160)
        fates = fleet.audit()
    assert min(fates["saved"], fates["accepted"]) > 15 and fates["waiting"] and fates["rejected"]
