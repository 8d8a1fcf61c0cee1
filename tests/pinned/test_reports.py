"""Programs that read the release's reports can read today's."""

import json

from tests.pinned import reports


def test_the_released_keys_remain_with_their_types(tmp_path):
    current = reports.describe_reports(tmp_path / "claude")
    for run, keys in json.loads(reports.PINNED.read_text()).items():
        assert sorted(set(keys) - set(current[run])) == [], run
