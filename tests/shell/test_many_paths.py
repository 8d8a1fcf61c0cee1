"""The indexes that keep a command's cost in step with its paths, against plain scans."""

import random
import re
from fnmatch import fnmatchcase

from replaybox.shell.mentions import Mentions
from replaybox.shell.places import FileIndex, Footprint


def test_footprints_cover_what_a_scan_finds():
    pick = random.Random(0)
    names, wild = ["a", "ab", "a.b", "b", "[a]"], ["*", "a*", "?", "[!a]", "[a/b/c]"]

    def path(parts):
        return "/" + "/".join(pick.choices(parts, k=pick.randint(1, 3)))

    for _ in range(500):
        files = list(dict.fromkeys(path(names) for _ in range(30)))
        places = tuple(path(names + wild) if pick.random() < 0.98 else "/" for _ in range(3))
        suffixes = tuple(pick.sample([".b", "b", "a.b", "/a/a/a/a/a"], pick.randint(0, 2)))
        expected = [
            file
            for file in files
            if file.endswith(suffixes or "")
            if any(
                f"{file}/".startswith(place.rstrip("/") + "/")
                or fnmatchcase(f"{file}/", f"{place}/*")
                for place in places
            )
        ]
        index = FileIndex(files[:-1])
        index.add(files[-1])
        one = Footprint(places, suffixes)
        assert one.select(files) == index.covered(one) == expected


def test_mentions_are_those_that_a_search_finds():
    pick = random.Random(0)
    pieces = ["a", "b", "a.b", " ", " ", "/", "+", "'", ">>", "tee -a ", "*"]
    for _ in range(500):
        text = "".join(pick.choices(pieces, k=20))
        mentions = Mentions(text)
        for name in ("a", "a.b", "a b", "+", "+a", "b+"):
            literal = re.escape(name)
            alone = re.search(rf"(?<![\w.*-]){literal}(?![\w.-])", text)
            assert mentions.has_word(name, r"(?<!\*)") == bool(alone)
            appended = re.search(rf"(>>|tee +-a) *[\"']?([^\s\"']*/)?{literal}", text)
            assert mentions.appends_to(name) == bool(appended), (text, name)
    many = [f"f{n:03}" for n in range(300)]
    counts = Mentions(" ".join(many) + " xf007").counts([*many, "f999"])
    assert counts == dict.fromkeys(many, 1) | {"f007": 2}
