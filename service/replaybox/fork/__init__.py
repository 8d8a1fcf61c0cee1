"""Asks the model again from a step of a recorded session, under the user's own login."""
