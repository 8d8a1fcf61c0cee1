from replaybox.store.answers import Answers


def test_answers_belong_to_one_caller(store):
    Answers(store.database, "ada", "job1", own_only=False).put("key", b"answer")
    assert Answers(store.database, "ada", "job2", own_only=False).get("key") == b"answer"
    assert Answers(store.database, "ada", "job2", own_only=True).get("key") is None
    assert Answers(store.database, "bo", "job1", own_only=False).get("key") is None
