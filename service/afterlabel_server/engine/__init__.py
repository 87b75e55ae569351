"""Predict, feedback, catch-up, group commit and retention. Nothing here knows HTTP."""
