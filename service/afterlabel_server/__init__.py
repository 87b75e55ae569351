"""The afterlabel service."""
