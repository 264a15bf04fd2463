-- Times are milliseconds since the epoch, but for `spend.start`.

CREATE TABLE transcripts (
  id INTEGER PRIMARY KEY,
  provider TEXT NOT NULL,
  name TEXT NOT NULL,
  -- As it was last seen.
  path TEXT NOT NULL,
  len INTEGER NOT NULL,
  modified INTEGER NOT NULL,
  -- Counts its updates, so that of two readers only one adds what both have read.
  revision INTEGER NOT NULL,
  session TEXT NOT NULL,
  is_subagent INTEGER NOT NULL,
  cwd TEXT,
  repo TEXT,
  origin INTEGER,
  output INTEGER NOT NULL,
  delegated_output INTEGER NOT NULL,
  UNIQUE (provider, name)
);
CREATE INDEX transcripts_by_path ON transcripts (path);
CREATE INDEX transcripts_by_session ON transcripts (session);
CREATE INDEX transcripts_by_origin ON transcripts (origin);

CREATE TABLE checkpoints (transcript INTEGER PRIMARY KEY, replies BLOB NOT NULL, state TEXT NOT NULL);

-- Everything is here twice: by the minute, and by the quarter of an hour, on which every zone's days begin.
CREATE TABLE spend (
  minutes INTEGER NOT NULL,
  -- In minutes since the epoch.
  start INTEGER NOT NULL,
  transcript INTEGER NOT NULL,
  model TEXT NOT NULL,
  speed TEXT NOT NULL,
  band INTEGER NOT NULL,
  delegated INTEGER NOT NULL,
  input INTEGER NOT NULL,
  output INTEGER NOT NULL,
  cache_read INTEGER NOT NULL,
  short_write INTEGER NOT NULL,
  long_write INTEGER NOT NULL,
  searches INTEGER NOT NULL,
  -- Where the agent has priced it itself.
  cost REAL,
  missed_input INTEGER NOT NULL,
  missed_short INTEGER NOT NULL,
  missed_long INTEGER NOT NULL,
  turns INTEGER NOT NULL,
  PRIMARY KEY (minutes, start, transcript, model, speed, band, delegated)
) WITHOUT ROWID;

CREATE TABLE events (id INTEGER PRIMARY KEY, at INTEGER NOT NULL, event TEXT NOT NULL);
CREATE INDEX events_by_time ON events (at);

-- The times for which a session waited for a person.
CREATE TABLE waits (session TEXT NOT NULL, began INTEGER NOT NULL, ended INTEGER NOT NULL, PRIMARY KEY (ended, session))
WITHOUT ROWID;
