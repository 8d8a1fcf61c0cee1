import json

import pytest

from replaybox.logs.discover import find_logs
from tests.logbuilder import Log
from tests.logs.helpers import ROOT, timeline_of


def sample():
    return Log(ROOT, session="s").write("a", "café\n").edit("a", "café", "thé").bash("make", "ok")


def lines(records, **options):
    return "".join(json.dumps(r, ensure_ascii=False, **options) + "\n" for r in records)


@pytest.mark.parametrize(
    "save",
    [
        lambda records: lines(records).replace("\n", "\r\n").encode("utf-16"),
        lambda records: lines(records).encode("utf-16-be"),
        lambda records: lines(records, indent=2).encode("utf-8-sig"),
        lambda records: lines(records, indent="\t", sort_keys=True).encode(),
        lambda records: json.dumps(records, indent=4).encode(),
        lambda records: json.dumps(records).encode(),
    ],
    ids=["utf-16", "no mark", "indented", "tabs", "indented array", "array"],
)
def test_a_resaved_log_is_found_and_reads_the_same(save, tmp_path):
    data = save(sample().records)
    (tmp_path / "s.jsonl").write_bytes(data)
    assert find_logs(tmp_path / "none", [ROOT], [tmp_path])
    write, edit, bash = timeline = timeline_of(files={sample().name: data})
    assert (write.content, edit.replacements[0].new, bash.output) == ("café\n", "thé", "ok")
    assert not timeline.damage


def test_another_encoding_is_a_loss_of_the_file_it_touches():
    damage = timeline_of(files={sample().name: lines(sample().records).encode("cp1252")}).damage
    assert (damage[0].line, damage[0].lost, damage[0].path) == (1, True, ROOT + "/a")
    assert "not UTF-8" in damage[0].reason


def test_a_call_in_an_unknown_record_is_reported_unless_it_is_a_copy():
    log = sample()
    wrapped = [{"type": "novel", "body": [record]} for record in log.records]
    log.records = log.records[:4] + wrapped
    damage = timeline_of(files={log.name: lines(log.records).encode()}).damage
    assert [(d.line, d.lost) for d in damage] == [(9, True), (10, True)]


def test_an_illegible_log_beside_the_projects_is_reported(tmp_path):
    log = sample()
    log.save(tmp_path)
    (tmp_path / log.name).with_name("other.jsonl").write_bytes(b"\x1f\x8b garbage")
    files = {name: path.read_bytes() for name, path in find_logs(tmp_path, [ROOT], []).items()}
    (damage,) = timeline_of(files=files).damage
    assert damage.log.endswith("other.jsonl") and damage.lost


def test_fences_comments_and_commas_lose_nothing():
    pasted = "# my log\n```json\n" + lines(sample().records).replace("}\n", "},\n") + "```\n"
    timeline = timeline_of(files={sample().name: pasted.encode()})
    assert len(timeline) == 3 and not any(damage.lost for damage in timeline.damage)
