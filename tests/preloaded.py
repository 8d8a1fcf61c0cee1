"""Runs the command in a process of its own, forked from one that has already loaded its modules.

Loading them is most of a short command's time. The corpus, the servers and the hooks start cold.
"""

import atexit
import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

_FORKS = multiprocessing.get_context("forkserver")
_OWN = ("cli.recover", "api.server", "replay.engine", "plan.foreign", "sandbox.containers")
_FORKS.set_forkserver_preload([__name__, *(f"replaybox.{name}" for name in _OWN)])


def run(words, cwd, timeout):
    """As `subprocess.run`, with no input and with the output as text."""
    with tempfile.TemporaryDirectory() as folder:
        outputs = Path(folder, "stdout"), Path(folder, "stderr")
        given = words, cwd, dict(os.environ), _umask(), outputs
        process = _FORKS.Process(target=_start, args=given)
        process.start()
        try:
            process.join(timeout)
            if process.exitcode is None:
                raise subprocess.TimeoutExpired(words, timeout)
        finally:
            process.kill()
        texts = (path.read_text() for path in outputs)
        return subprocess.CompletedProcess(words, process.exitcode, *texts)


def _umask():
    os.umask(mask := os.umask(0o022))
    return mask


def _start(words, cwd, environment, umask, outputs):
    os.chdir(cwd)
    os.umask(umask)
    os.environ.clear()
    os.environ.update(environment)
    time.tzset()
    tempfile.tempdir = None
    for number, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), number)
    sys.argv = words
    try:
        runpy.run_path(words[0], run_name="__main__")
    finally:  # what an interpreter does at its end, and multiprocessing does not
        threading._shutdown()
        atexit._run_exitfuncs()
