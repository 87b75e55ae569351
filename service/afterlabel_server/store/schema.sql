-- A deleted model loses its name at once and its rows piece by piece, so ids are never reused.
CREATE TABLE models (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT UNIQUE,
    origin BLOB NOT NULL,
    token BLOB NOT NULL,
    head INTEGER NOT NULL DEFAULT 0,
    floor INTEGER NOT NULL DEFAULT 0,
    schema_at INTEGER NOT NULL DEFAULT 0,
    checkpoint_at INTEGER NOT NULL DEFAULT 0,
    pending INTEGER NOT NULL DEFAULT 0,
    pending_bytes INTEGER NOT NULL DEFAULT 0,
    evicted_early INTEGER NOT NULL DEFAULT 0,
    evicted_until INTEGER NOT NULL DEFAULT 0,
    log_bytes INTEGER NOT NULL DEFAULT 0,
    mark_bytes INTEGER NOT NULL DEFAULT 0,
    summary BLOB NOT NULL DEFAULT x'',
    summary_at INTEGER NOT NULL DEFAULT 0
);
-- Apart from `models`, whose row is rewritten by every label.
CREATE TABLE specs (model INTEGER PRIMARY KEY, spec BLOB NOT NULL);
CREATE TABLE log (
    model INTEGER NOT NULL,
    position INTEGER NOT NULL,
    token BLOB NOT NULL,
    previous BLOB NOT NULL,
    size INTEGER NOT NULL,
    blob BLOB NOT NULL,
    data BLOB NOT NULL,
    UNIQUE (model, position)
);
CREATE TABLE slots (
    model INTEGER NOT NULL,
    key BLOB NOT NULL,
    position INTEGER NOT NULL,
    at INTEGER NOT NULL,
    value BLOB NOT NULL,
    UNIQUE (model, key)
);
CREATE INDEX slots_by_age ON slots (model, position, at);
-- A checkpoint has a position and a token. A staged blob has a time instead, which is 0 once discarded.
CREATE TABLE blobs (
    model INTEGER NOT NULL,
    id BLOB NOT NULL,
    size INTEGER NOT NULL,
    staged_at INTEGER,
    position INTEGER,
    token BLOB,
    UNIQUE (model, id)
);
CREATE TABLE chunks (
    model INTEGER NOT NULL,
    blob BLOB NOT NULL,
    number INTEGER NOT NULL,
    data BLOB NOT NULL,
    UNIQUE (model, blob, number)
);
CREATE TABLE records (kind TEXT NOT NULL, key TEXT NOT NULL, value BLOB NOT NULL, UNIQUE (kind, key));
