"""The state that the log folds into. Nothing here does I/O."""
