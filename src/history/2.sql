-- An execution is its steps. `state` is what they come to, with only the latest of its lists.
CREATE TABLE executions (
  run INTEGER PRIMARY KEY AUTOINCREMENT,
  -- Whose ids it is among: a session's, an unknown caller's, or with '' no one's.
  scope TEXT NOT NULL,
  id TEXT NOT NULL,
  is_open INTEGER NOT NULL,
  updated INTEGER NOT NULL,
  steps INTEGER NOT NULL,
  state TEXT NOT NULL
);
CREATE INDEX executions_by_id ON executions (id, scope);
CREATE INDEX executions_by_time ON executions (updated);

CREATE TABLE steps (run INTEGER NOT NULL, nth INTEGER NOT NULL, step TEXT NOT NULL, PRIMARY KEY (run, nth)) WITHOUT ROWID;
