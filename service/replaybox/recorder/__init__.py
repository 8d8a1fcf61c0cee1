"""Keeps snapshots of projects on this machine. Its surface is `snapshots`.

A destructive command waits for this package, so it imports nothing slow.
"""
