"""The shortcuts of the search for a commit's id give what the plain way gives."""

import random

from dulwich.objects import Tree

from replaybox.core.objects import bytes_of, object_id
from replaybox.git.repository import FOLDER, SUBMODULE, Commit, Signature
from replaybox.git.trees import encode_tree
from replaybox.replay.commits.variants import Open, Settled, Variant


def test_variants_are_counted_and_named_as_their_commits_are():
    chance = random.Random(1)
    seconds = [None, 10, 11, 12]
    for _ in range(50):
        made = [Settled(Variant("a" * 40, "b" * 40)), Settled()]
        for number in range(4):
            parents = chance.choices(made, k=chance.randrange(3))
            who = Signature("Zoë <z@example.org>", chance.choice(seconds[1:]), "+0100")
            dates = [(chance.choice(seconds), chance.choice(seconds)) for _ in range(2)]
            messages = ["\nÉté \udcff\n", f"\nRevert {'a' * 40}\n"][: chance.randint(1, 2)]
            commit = Commit("c" * 40, (), who, who, "")
            people = "Al <a@example.org>", who.identity
            one = Open(f"{number}" * 40, commit, people, "-0330", parents, dates, messages)
            if one.count < 50:
                made.append(one)
                assert one.count == len(one.variants)
                for variant in one.variants:
                    assert variant.id == object_id(b"commit", variant.commit.encode())


def test_a_tree_is_in_gits_order():
    modes = {"a": FOLDER, "a.b": 0o100644, "a0": 0o100755, "b": SUBMODULE, "b-": 0o120000}
    modes |= {"é": FOLDER, "\udc80": 0o100644}
    theirs = Tree()
    for name, mode in modes.items():
        theirs.add(bytes_of(name), mode, b"1f" * 20)
    assert (
        encode_tree({n: (mode, "1f" * 20) for n, mode in modes.items()}) == theirs.as_raw_string()
    )
