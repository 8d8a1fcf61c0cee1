from contextlib import closing

from replaybox.store.answers import Answers
from replaybox.store.store import open_store


def test_answers_belong_to_one_caller(tmp_path):
    with closing(open_store(tmp_path)) as store:
        Answers(store.database, "ada", "job1", own_only=False).put("key", b"answer")
        assert Answers(store.database, "ada", "job2", own_only=False).get("key") == b"answer"
        assert Answers(store.database, "ada", "job2", own_only=True).get("key") is None
        assert Answers(store.database, "bo", "job1", own_only=False).get("key") is None
