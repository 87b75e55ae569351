"""HTTP: routes, errors and access. The work is the engine's."""
