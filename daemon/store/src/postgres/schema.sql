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
  report bytea,
  PRIMARY KEY (log, id)
) WITH (fillfactor = 10);

CREATE TABLE memhold.receipts (
  log integer NOT NULL,
  number bigint GENERATED ALWAYS AS IDENTITY,
  count integer NOT NULL,
  body bytea NOT NULL,
  PRIMARY KEY (log, number)
);

-- Returns the log's size, or null if the head row is not as expected. It is a function so that its
-- plans are kept, which a pooler would not allow for a prepared statement.
CREATE FUNCTION memhold.append(
  own_log integer, own_id uuid, own_epoch bigint, previous_hash bytea, added_bytes bigint,
  sequences bigint[], epochs bigint[], revisions bigint[], text_counts integer[], text_sizes integer[],
  hashes bytea[], all_records bytea[],
  slot_revisions bigint[], slot_indexes bigint[], slot_sizes integer[], checksums integer[], bodies bytea[]
) RETURNS bigint LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
DECLARE
  final integer := cardinality(sequences);
  total bigint;
BEGIN
  UPDATE memhold.logs
  SET sequence = sequences[final], epoch = epochs[final], revision = revisions[final],
      hash = hashes[final], bytes = bytes + added_bytes
  WHERE log = own_log AND leader IS NOT DISTINCT FROM own_id AND leader_epoch = own_epoch
    AND hash = previous_hash
  RETURNING bytes INTO total;
  IF FOUND THEN
    INSERT INTO memhold.batches
    SELECT own_log, unnest(sequences), unnest(epochs), unnest(revisions), unnest(text_counts),
           unnest(text_sizes), unnest(hashes), unnest(all_records);
    INSERT INTO memhold.texts
    SELECT own_log, unnest(slot_revisions), unnest(slot_indexes), unnest(slot_sizes),
           unnest(checksums), unnest(bodies);
  END IF;
  RETURN total;
END $$;
