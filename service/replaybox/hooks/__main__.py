"""python -m replaybox.hooks guard|no-guard SYNC_FLAG... EVENT. Users' settings name it."""

import gc
import os
import sys
from pathlib import Path

from replaybox.hooks.events import handle

gc.disable()  # it is over before garbage could matter
mode, *flags, event = sys.argv[1:]
handle(event, Path(os.environ["REPLAYBOX_HOME"]), flags, guard=mode == "guard")
