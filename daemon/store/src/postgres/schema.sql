-- Version 1. It is sent as one query, and so is one transaction. docs/format.md explains it.
DO $$ BEGIN
  -- IF NOT EXISTS would ask for the right to create a schema even when it is there.
  IF to_regnamespace('memhold') IS NULL THEN CREATE SCHEMA memhold; END IF;
END $$;

CREATE TABLE memhold.version (version integer NOT NULL);
INSERT INTO memhold.version VALUES (1);

CREATE TABLE memhold.logs (
  log integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  name text NOT NULL UNIQUE,
  id uuid NOT NULL,
  format integer NOT NULL,
  history uuid NOT NULL,
  state text NOT NULL CHECK (state IN ('open', 'restoring', 'forked')),
  lost_revision bigint NOT NULL DEFAULT 0,
  leader uuid,
  leader_epoch bigint NOT NULL DEFAULT 0,
  epoch bigint NOT NULL DEFAULT 0,
  sequence bigint NOT NULL DEFAULT 0,
  revision bigint NOT NULL DEFAULT 0,
  hash bytea NOT NULL,
  bytes bigint NOT NULL DEFAULT 0
) WITH (fillfactor = 10);

CREATE TABLE memhold.batches (
  log integer NOT NULL,
  sequence bigint NOT NULL,
  epoch bigint NOT NULL,
  revision bigint NOT NULL,
  text_count integer NOT NULL,
  text_bytes integer NOT NULL,
  hash bytea NOT NULL,
  records bytea NOT NULL,
  PRIMARY KEY (log, sequence)
);

CREATE TABLE memhold.texts (
  log integer NOT NULL,
  revision bigint NOT NULL,
  index bigint NOT NULL,
  size integer NOT NULL,
  checksum integer NOT NULL,
  body bytea,
  PRIMARY KEY (log, revision, index)
) WITH (toast_tuple_target = 8160);

-- Compressing would take longer than all the rest of an append.
ALTER TABLE memhold.batches ALTER records SET STORAGE EXTERNAL;
ALTER TABLE memhold.texts ALTER body SET STORAGE EXTERNAL;

CREATE TABLE memhold.daemons (
  log integer NOT NULL,
  id uuid NOT NULL,
  folder uuid NOT NULL,
  address text NOT NULL,
  beat bigint NOT NULL,
  seen timestamptz NOT NULL,
  revision bigint NOT NULL,
  scrubbed bigint NOT NULL,
  PRIMARY KEY (log, id)
) WITH (fillfactor = 10);

CREATE TABLE memhold.receipts (
  log integer NOT NULL,
  number bigint GENERATED ALWAYS AS IDENTITY,
  count integer NOT NULL,
  body bytea NOT NULL,
  PRIMARY KEY (log, number)
);
