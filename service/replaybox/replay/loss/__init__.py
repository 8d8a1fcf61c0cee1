"""Restore points: the steps after which work was gone.

`measure` finds them, `judge` says which were accidents, and `undo` merges those back.
"""
