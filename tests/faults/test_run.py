"""The short fault run. `scripts/benchmark faults` is the long one."""

import pytest

from afterlabel_server.model.entries import versions_in
from tests.faults import driver, rebuilds
from tests.faults.checker import check


@pytest.mark.parametrize("store", ["sqlite", "redis"])
def test_no_label_is_lost_or_doubled_and_no_read_is_stale(store, tmp_path):
    lives, counts, server_logs = driver.run(store, tmp_path, workers=3, labels=3000, kills=4)
    assert check(lives) == {}
    assert "Traceback" not in server_logs
    for happened in "store kills", "cut replies", "pauses past a trim", "remakes", "retries", "duplicates":
        assert counts[happened], counts
    for happened in *rebuilds.LANDED, "corrections", "retractions", "rollbacks":
        assert counts[happened], counts
    edits = counts["corrections"] + counts["retractions"] + counts["rollbacks"]
    assert sum(versions_in(entry) for life in lives for entry in life.log) == counts["labels"] + edits
    assert any(life.records for life in lives)
    assert any(life.floor for life in lives)
