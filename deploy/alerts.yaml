# Prometheus alert rules. Each `runbook` is a page of memhold's docs.
# On PostgreSQL every daemon repeats the store's gauges, so the rules on those leave out the followers.
# A job with several such logs needs a label `log` on each target.
groups:
  - name: memhold
    rules:
      - alert: MemholdDown
        expr: up{job="memhold"} == 0 or memhold_starting == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: The daemon does not answer.
          runbook: docs/deploy.md#when-it-does-not-start

      - alert: MemholdNotScraped
        expr: absent(up{job="memhold"})
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: No job is named memhold, so no other alert can fire.
          runbook: docs/deploy.md#alerts

      - alert: MemholdRestarting
        expr: changes(memhold_start_time_seconds[30m]) >= 3
        labels: { severity: critical }
        annotations:
          summary: The daemon has restarted three times in half an hour.
          runbook: docs/deploy.md#when-it-does-not-start

      - alert: MemholdNoLeader
        # One that is cut off from PostgreSQL may not know that it no longer leads.
        expr: max by (job, log) (memhold_leader * memhold_postgres_up) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: No daemon leads the log, so nothing can be written.
          runbook: docs/postgres.md#when-postgresql-fails

      - alert: MemholdPostgresUnreachable
        expr: memhold_postgres_up == 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: The daemon cannot commit in PostgreSQL, and serves nothing.
          runbook: docs/postgres.md#when-postgresql-fails

      - alert: MemholdLeaderUnreachable
        expr: memhold_leader_reachable == 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: The daemon cannot reach the leader, and refuses changes.
          runbook: docs/postgres.md#when-a-daemon-runs-but-cannot-serve

      - alert: MemholdSettingsDiffer
        expr: memhold_differing_settings > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The daemon's settings are not the leader's, so a failover would change them.
          runbook: docs/postgres.md#settings

      - alert: MemholdFollowerLagging
        expr: |
          # As the leader sees it. A busy log's followers are always some revisions behind.
          max by (job, log, daemon) (
            memhold_follower_lag_revisions > on (job, instance) group_left 100 + 5 * deriv(memhold_revision[5m])
            and on (job, instance) memhold_leader * memhold_postgres_up == 1
          )
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A follower is over five seconds of writes behind, and its reads wait.
          runbook: docs/postgres.md#who-does-what

      - alert: MemholdStoreFull
        expr: |
          # On a disk that still takes small writes, only the refusals show.
          (memhold_store_full == 1 unless on (job, instance) memhold_leader == 0)
          or sum without (reason) (increase(memhold_refusals_total{reason="STORE_FULL"}[5m])) > 0
        labels: { severity: critical }
        annotations:
          summary: Writes are refused for want of room.
          runbook: docs/runbook.md#a-full-disk

      - alert: MemholdDiskLow
        expr: memhold_disk_free_bytes / memhold_disk_size_bytes < 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Less than a tenth of the disk is free.
          runbook: docs/runbook.md#a-full-disk

      - alert: MemholdQuotaNear
        expr: memhold_log_bytes / (memhold_quota_bytes > 0) > 0.85 unless on (job, instance) memhold_leader == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The log has passed 85% of its quota.
          runbook: docs/runbook.md#a-full-disk

      - alert: MemholdDamaged
        expr: increase(memhold_refusals_total{reason="DAMAGED"}[1h]) > 0
        labels: { severity: critical }
        annotations:
          summary: A read or a change met damaged data.
          runbook: docs/recovery.md#when-something-is-damaged

      - alert: MemholdBackupOld
        expr: |
          # The gauge is 0 after a start, so this looks back. A new daemon gets 26 hours too.
          time() - max_over_time(memhold_backup_time_seconds[27h]) > 26 * 3600
          and last_over_time(memhold_start_time_seconds[1d] offset 26h)
          unless last_over_time(memhold_postgres_up[27h])
          # On PostgreSQL, a backup from any daemon of the log will do.
          or time() - max by (job, log) (
            max_over_time(memhold_backup_time_seconds[27h]) and last_over_time(memhold_postgres_up[27h])
          ) > 26 * 3600
          and on (job, log) last_over_time(memhold_postgres_up[1d] offset 26h)
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: No backup has been taken for 26 hours.
          runbook: docs/deploy.md#backups

      - alert: MemholdSlowDisk
        expr: histogram_quantile(0.99, rate(memhold_log_append_seconds_bucket[5m])) > 0.5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: More than 1% of the log's syncs take half a second.
          runbook: docs/performance.md

      - alert: MemholdLeaseHeldLong
        expr: memhold_oldest_lease_seconds > 3600 unless on (job, instance) memhold_leader == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A lease has been held for over an hour.
          runbook: docs/runbook.md#a-stuck-agent

      - alert: MemholdLeasesLapsing
        expr: sum without (how) (increase(memhold_lease_ends_total{how=~"expired|held_too_long"}[15m])) > 10
        labels: { severity: warning }
        annotations:
          summary: Agents keep dying or hanging while they hold leases.
          runbook: docs/runbook.md#a-stuck-agent

      - alert: MemholdWorkFailed
        expr: memhold_pool_work{state="failed"} > 0 unless on (job, instance) memhold_leader == 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Work in the pool is out of attempts.
          runbook: docs/runbook.md#a-stuck-agent

      - alert: MemholdSecretRefused
        expr: increase(memhold_refusals_total{reason="SECRET"}[1h]) > 0
        labels: { severity: warning }
        annotations:
          summary: An agent tried to store a key. It was refused, but the agent has the key.
          runbook: docs/runbook.md#a-leaked-secret

      - alert: MemholdSignInsFailing
        expr: rate(memhold_refusals_total{reason="UNAUTHENTICATED"}[5m]) > 0.2
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Callers keep presenting tokens that do not work.
          runbook: docs/concepts.md#agents-and-grants

      - alert: MemholdBusy
        expr: rate(memhold_refusals_total{reason="BUSY"}[5m]) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Calls keep being turned away at a limit.
          runbook: docs/runbook.md#a-noisy-agent

      - alert: MemholdBusyForLong
        # One agent that is held to its share may be refused too seldom for the rule above.
        expr: increase(memhold_refusals_total{reason="BUSY"}[5m]) > 0
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: Agents have been refused as BUSY for an hour.
          runbook: docs/runbook.md#a-noisy-agent

      - alert: MemholdConnectionsNearLimit
        expr: memhold_connections / memhold_connection_limit > 0.8
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Over 80% of the connections that the limit on open files allows are in use.
          runbook: docs/runbook.md#too-many-connections

      - alert: MemholdErasurePending
        expr: memhold_pending_erasures > 0 unless on (job, instance) memhold_leader == 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: Text that was purged is still on the disk.
          runbook: docs/repair.md#purge

      - alert: MemholdRetentionFailing
        expr: increase(memhold_retention_failures_total[15m]) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: Retention keeps failing. The daemon's stderr says why.
          runbook: docs/operating.md#retention

      - alert: MemholdProposalsWaiting
        expr: memhold_oldest_proposal_seconds > 3 * 86400 unless on (job, instance) memhold_leader == 0
        labels: { severity: info }
        annotations:
          summary: A proposal has waited three days for a review.
          runbook: docs/proposals.md#review
