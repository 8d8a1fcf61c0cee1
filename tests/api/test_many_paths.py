"""Work follows the number of paths in a command. Calls are counted, as time would be noise."""

import cProfile
import pstats

from replaybox.jobs.run import Run
from tests.api.wire import bash, write


def test_four_times_the_paths_take_about_four_times_the_calls(api, monkeypatch):
    def count(paths, **fields):
        names = [f"d{n // 4}/f{n}.txt" for n in range(paths)]
        rewrite = "; ".join(f"echo new {name} > {name}" for name in names)
        calls = [write(name, f"old text of {name}\n") for name in names]
        calls += [bash(rewrite), bash(f"rm {' '.join(names)}")]
        profile = cProfile.Profile()
        monkeypatch.setattr(Run, "advance", lambda run: profile.runcall(advance, run))
        api.wait(api.create(api.spec(calls, **fields)))
        return pstats.Stats(profile).total_calls

    advance = Run.advance
    count(1)  # imports
    for no_bash in (True, False):
        assert count(240, no_bash=no_bash) < 4.5 * count(60, no_bash=no_bash)
