-- Writes a daemon's row and its receipts. Returns the log's row once with each other daemon's, or
-- else once with nulls. Every read waits for this, and planning it would take longer than running it,
-- so it is a function, whose plans are kept. A plan that was made for small tables must not scan large ones.
CREATE OR REPLACE FUNCTION memhold.beat(
  own_log integer, own_id uuid, own_folder uuid, own_address text, own_beat bigint, own_revision bigint,
  own_scrubbed bigint, own_report bytea, receipt_count integer, receipt_bytes bytea, seen_sequence bigint
) RETURNS TABLE (
  log integer, name text, id uuid, format integer, history uuid, state text, lost_revision bigint,
  leader uuid, leader_epoch bigint, epoch bigint, sequence bigint, revision bigint, hash bytea, bytes bigint,
  seen_hash bytea, daemon uuid, folder uuid, address text, beat bigint, applied bigint, scrubbed bigint,
  report bytea, silent_ms bigint
) LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
#variable_conflict use_column
BEGIN
  RETURN QUERY
  WITH own AS (
    INSERT INTO memhold.daemons
    VALUES (own_log, own_id, own_folder, own_address, own_beat, now(), own_revision, own_scrubbed, own_report)
    ON CONFLICT (log, id) DO UPDATE
    SET beat = own_beat, seen = now(), revision = own_revision, scrubbed = own_scrubbed, report = own_report
  ), receipts AS (
    INSERT INTO memhold.receipts (log, count, body)
    SELECT own_log, receipt_count, receipt_bytes WHERE receipt_count > 0
  )
  SELECT logs.log, name, logs.id, format, history, state, lost_revision,
    leader, leader_epoch, epoch, sequence, logs.revision, hash, bytes,
    (SELECT hash FROM memhold.batches WHERE log = own_log AND sequence = seen_sequence),
    other.id, folder, address, beat, other.revision, scrubbed,
    report, (extract(epoch FROM now() - seen) * 1000)::bigint
  FROM memhold.logs LEFT JOIN memhold.daemons other ON other.log = own_log AND other.id <> own_id
  WHERE logs.log = own_log;
END $$;
