# promtool test rules deploy/alerts.test.yaml
# Each alert is quiet just short of its condition, and then fires for one instance or log alone.
rule_files:
  - alerts.yaml

tests:
  - interval: 1m
    input_series:
      - series: up{job="memhold",instance="a"}
        values: 1x9 0x20
      - series: up{job="memhold",instance="blip"}
        values: 1x18 0 0 1x9
    alert_rule_test:
      - { alertname: MemholdDown, eval_time: 11m, exp_alerts: [] }
      - alertname: MemholdDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: critical, job: memhold, instance: a }
            exp_annotations:
              summary: The daemon does not answer.
              runbook: docs/deploy.md#when-it-does-not-start

  - interval: 1m
    input_series:
      - series: up{job="memhold",instance="a"}
        values: 1x9 stale
    alert_rule_test:
      - { alertname: MemholdNotScraped, eval_time: 9m, exp_alerts: [] }
      - alertname: MemholdNotScraped
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: warning, job: memhold }
            exp_annotations:
              summary: No job is named memhold, so no other alert can fire.
              runbook: docs/deploy.md#alerts

  - interval: 1m
    input_series:
      - series: memhold_start_time_seconds{job="memhold",instance="a"}
        values: 1x4 300x4 600x4 900x9
    alert_rule_test:
      - { alertname: MemholdRestarting, eval_time: 14m, exp_alerts: [] }
      - alertname: MemholdRestarting
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: critical, job: memhold, instance: a }
            exp_annotations:
              summary: The daemon has restarted three times in half an hour.
              runbook: docs/deploy.md#when-it-does-not-start

  - interval: 1m
    input_series:
      - series: memhold_store_full{job="memhold",instance="a"}
        values: 0x4 1x9
    alert_rule_test:
      - { alertname: MemholdStoreFull, eval_time: 4m, exp_alerts: [] }
      - alertname: MemholdStoreFull
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: critical, job: memhold, instance: a }
            exp_annotations:
              summary: Writes are refused for want of room.
              runbook: docs/runbook.md#a-full-disk

  - interval: 1m
    input_series:
      - series: memhold_store_full{job="memhold",instance="a"}
        values: 0x14
      - series: memhold_refusals_total{reason="STORE_FULL",job="memhold",instance="a"}
        values: 0x4 1x9
    alert_rule_test:
      - { alertname: MemholdStoreFull, eval_time: 4m, exp_alerts: [] }
      - alertname: MemholdStoreFull
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: critical, job: memhold, instance: a }
            exp_annotations:
              summary: Writes are refused for want of room.
              runbook: docs/runbook.md#a-full-disk

  - interval: 1m
    input_series:
      - series: memhold_disk_free_bytes{job="memhold",instance="a"}
        values: 11x19 9x20
      - series: memhold_disk_size_bytes{job="memhold",instance="a"}
        values: 100x40
    alert_rule_test:
      - { alertname: MemholdDiskLow, eval_time: 29m, exp_alerts: [] }
      - alertname: MemholdDiskLow
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: warning, job: memhold, instance: a }
            exp_annotations:
              summary: Less than a tenth of the disk is free.
              runbook: docs/runbook.md#a-full-disk

  - interval: 1m
    input_series:
      - series: memhold_log_bytes{job="memhold",instance="a"}
        values: 84x19 86x20
      - series: memhold_quota_bytes{job="memhold",instance="a"}
        values: 100x40
      - series: memhold_log_bytes{job="memhold",instance="no-quota"}
        values: 90x40
      - series: memhold_quota_bytes{job="memhold",instance="no-quota"}
        values: 0x40
    alert_rule_test:
      - { alertname: MemholdQuotaNear, eval_time: 29m, exp_alerts: [] }
      - alertname: MemholdQuotaNear
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: warning, job: memhold, instance: a }
            exp_annotations:
              summary: The log has passed 85% of its quota.
              runbook: docs/runbook.md#a-full-disk

  - interval: 1m
    input_series:
      - series: memhold_refusals_total{reason="DAMAGED",job="memhold",instance="a"}
        values: 0x9 1x20
      - series: memhold_refusals_total{reason="CONFLICT",job="memhold",instance="a"}
        values: 0+5x30
    alert_rule_test:
      - { alertname: MemholdDamaged, eval_time: 9m, exp_alerts: [] }
      - alertname: MemholdDamaged
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: critical, job: memhold, instance: a, reason: DAMAGED }
            exp_annotations:
              summary: A read or a change met damaged data.
              runbook: docs/recovery.md#when-something-is-damaged

  - interval: 1m
    input_series:
      - series: memhold_backup_time_seconds{job="memhold",instance="a"}
        values: 0x119 7200x59 0x1600
      - series: memhold_start_time_seconds{job="memhold",instance="a"}
        values: 1x179 10800x1600
      - series: memhold_backup_time_seconds{job="memhold",instance="new"}
        values: _x1500 0x280
      - series: memhold_start_time_seconds{job="memhold",instance="new"}
        values: _x1500 90000x280
    alert_rule_test:
      - { alertname: MemholdBackupOld, eval_time: 28h, exp_alerts: [] }
      - alertname: MemholdBackupOld
        eval_time: 29h
        exp_alerts:
          - exp_labels: { severity: warning, job: memhold, instance: a }
            exp_annotations:
              summary: No backup has been taken for 26 hours.
              runbook: docs/deploy.md#backups

  - interval: 1m
    input_series:
      - series: memhold_log_append_seconds_bucket{le="0.256",job="memhold",instance="a"}
        values: 0+100x19 2000+90x30
      - series: memhold_log_append_seconds_bucket{le="0.512",job="memhold",instance="a"}
        values: 0+100x19 2000+90x30
      - series: memhold_log_append_seconds_bucket{le="1.024",job="memhold",instance="a"}
        values: 0+100x50
      - series: memhold_log_append_seconds_bucket{le="+Inf",job="memhold",instance="a"}
        values: 0+100x50
    alert_rule_test:
      - { alertname: MemholdSlowDisk, eval_time: 29m, exp_alerts: [] }
      - alertname: MemholdSlowDisk
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: warning, job: memhold, instance: a }
            exp_annotations:
              summary: More than 1% of the log's syncs take half a second.
              runbook: docs/performance.md

  - interval: 1m
    input_series:
      - series: memhold_oldest_lease_seconds{job="memhold",instance="a"}
        values: 0+60x80
    alert_rule_test:
      - { alertname: MemholdLeaseHeldLong, eval_time: 65m, exp_alerts: [] }
      - alertname: MemholdLeaseHeldLong
        eval_time: 66m
        exp_alerts:
          - exp_labels: { severity: warning, job: memhold, instance: a }
            exp_annotations:
              summary: A lease has been held for over an hour.
              runbook: docs/runbook.md#a-stuck-agent

  - interval: 1m
    input_series:
      - series: memhold_lease_ends_total{how="expired",job="memhold",instance="a"}
        values: 0x20 1+1x6 7x9
      - series: memhold_lease_ends_total{how="held_too_long",job="memhold",instance="a"}
        values: 0x20 1+1x6 7x9
      - series: memhold_lease_ends_total{how="released",job="memhold",instance="a"}
        values: 0+50x40
    alert_rule_test:
      - { alertname: MemholdLeasesLapsing, eval_time: 23m, exp_alerts: [] }
      - alertname: MemholdLeasesLapsing
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: warning, job: memhold, instance: a }
            exp_annotations:
              summary: Agents keep dying or hanging while they hold leases.
              runbook: docs/runbook.md#a-stuck-agent

  - interval: 1m
    input_series:
      - series: memhold_pool_work{state="failed",job="memhold",instance="a"}
        values: 0x9 1x20
      - series: memhold_pool_work{state="waiting",job="memhold",instance="a"}
        values: 5x30
    alert_rule_test:
      - { alertname: MemholdWorkFailed, eval_time: 24m, exp_alerts: [] }
      - alertname: MemholdWorkFailed
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: warning, job: memhold, instance: a, state: failed }
            exp_annotations:
              summary: Work in the pool is out of attempts.
              runbook: docs/runbook.md#a-stuck-agent

  - interval: 1m
    input_series:
      - series: memhold_refusals_total{reason="SECRET",job="memhold",instance="a"}
        values: 3x9 4x20
    alert_rule_test:
      - { alertname: MemholdSecretRefused, eval_time: 9m, exp_alerts: [] }
      - alertname: MemholdSecretRefused
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: warning, job: memhold, instance: a, reason: SECRET }
            exp_annotations:
              summary: An agent tried to store a key. It was refused, but the agent has the key.
              runbook: docs/runbook.md#a-leaked-secret

  - interval: 1m
    input_series:
      - series: memhold_refusals_total{reason="UNAUTHENTICATED",job="memhold",instance="a"}
        values: 0+6x19 120+30x30
    alert_rule_test:
      - { alertname: MemholdSignInsFailing, eval_time: 29m, exp_alerts: [] }
      - alertname: MemholdSignInsFailing
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: warning, job: memhold, instance: a, reason: UNAUTHENTICATED }
            exp_annotations:
              summary: Callers keep presenting tokens that do not work.
              runbook: docs/concepts.md#agents-and-grants

  - interval: 1m
    input_series:
      - series: memhold_refusals_total{reason="BUSY",job="memhold",instance="a"}
        values: 0+30x19 600+120x30
    alert_rule_test:
      - { alertname: MemholdBusy, eval_time: 29m, exp_alerts: [] }
      - alertname: MemholdBusy
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: warning, job: memhold, instance: a, reason: BUSY }
            exp_annotations:
              summary: Calls keep being turned away at a limit.
              runbook: docs/runbook.md#a-noisy-agent

  - interval: 1m
    input_series:
      - series: memhold_refusals_total{reason="BUSY",job="memhold",instance="a"}
        values: 0+1x80
      - series: memhold_refusals_total{reason="BUSY",job="memhold",instance="burst"}
        values: 0+100x20 2000x60
    alert_rule_test:
      - { alertname: MemholdBusyForLong, eval_time: 59m, exp_alerts: [] }
      - alertname: MemholdBusyForLong
        eval_time: 65m
        exp_alerts:
          - exp_labels: { severity: warning, job: memhold, instance: a, reason: BUSY }
            exp_annotations:
              summary: Agents have been refused as BUSY for an hour.
              runbook: docs/runbook.md#a-noisy-agent

  - interval: 1m
    input_series:
      - series: memhold_connections{job="memhold",instance="a"}
        values: 800x9 801x20
      - series: memhold_connection_limit{job="memhold",instance="a"}
        values: 1000x30
    alert_rule_test:
      - { alertname: MemholdConnectionsNearLimit, eval_time: 14m, exp_alerts: [] }
      - alertname: MemholdConnectionsNearLimit
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning, job: memhold, instance: a }
            exp_annotations:
              summary: Over 80% of the connections that the limit on open files allows are in use.
              runbook: docs/runbook.md#too-many-connections

  - interval: 1m
    input_series:
      - series: memhold_pending_erasures{job="memhold",instance="a"}
        values: 1x4 0x4 1x40
    alert_rule_test:
      - { alertname: MemholdErasurePending, eval_time: 39m, exp_alerts: [] }
      - alertname: MemholdErasurePending
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: warning, job: memhold, instance: a }
            exp_annotations:
              summary: Text that was purged is still on the disk.
              runbook: docs/repair.md#purge

  - interval: 1m
    input_series:
      - series: memhold_retention_failures_total{job="memhold",instance="a"}
        values: 0x9 1+1x50
      - series: memhold_retention_failures_total{job="memhold",instance="once"}
        values: 0x9 1x50
    alert_rule_test:
      - { alertname: MemholdRetentionFailing, eval_time: 39m, exp_alerts: [] }
      - alertname: MemholdRetentionFailing
        eval_time: 45m
        exp_alerts:
          - exp_labels: { severity: warning, job: memhold, instance: a }
            exp_annotations:
              summary: Retention keeps failing. The daemon's stderr says why.
              runbook: docs/operating.md#retention

  - interval: 1m
    input_series:
      - series: memhold_oldest_proposal_seconds{job="memhold",instance="a"}
        values: 259000+60x9
    alert_rule_test:
      - { alertname: MemholdProposalsWaiting, eval_time: 3m, exp_alerts: [] }
      - alertname: MemholdProposalsWaiting
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: info, job: memhold, instance: a }
            exp_annotations:
              summary: A proposal has waited three days for a review.
              runbook: docs/proposals.md#review

  # b takes over from a, which is cut off and still thinks that it leads. Then b is cut off too.
  - interval: 1m
    input_series:
      - series: memhold_leader{job="memhold",instance="a"}
        values: 1x20
      - series: memhold_postgres_up{job="memhold",instance="a"}
        values: 1x4 0x15
      - series: memhold_leader{job="memhold",instance="b"}
        values: 0x5 1x14
      - series: memhold_postgres_up{job="memhold",instance="b"}
        values: 1x9 0x10
      - series: memhold_leader{job="memhold",instance="files"}
        values: 1x20
      - series: memhold_leader{log="other",job="memhold",instance="other"}
        values: 1x20
      - series: memhold_postgres_up{log="other",job="memhold",instance="other"}
        values: 1x20
    alert_rule_test:
      - { alertname: MemholdNoLeader, eval_time: 6m, exp_alerts: [] }
      - { alertname: MemholdNoLeader, eval_time: 10m, exp_alerts: [] }
      - alertname: MemholdNoLeader
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: critical, job: memhold }
            exp_annotations:
              summary: No daemon leads the log, so nothing can be written.
              runbook: docs/postgres.md#when-postgresql-fails
      - { alertname: MemholdPostgresUnreachable, eval_time: 5m, exp_alerts: [] }
      - alertname: MemholdPostgresUnreachable
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, job: memhold, instance: a }
            exp_annotations:
              summary: The daemon cannot commit in PostgreSQL, and serves nothing.
              runbook: docs/postgres.md#when-postgresql-fails

  # From minute 5, b cannot reach the leader, c has another quota, and d is starting.
  - interval: 1m
    input_series:
      - series: memhold_leader_reachable{job="memhold",instance="b"}
        values: 1x4 0x20
      - series: memhold_differing_settings{job="memhold",instance="c"}
        values: 0x4 1x20
      - series: memhold_starting{job="memhold",instance="d"}
        values: 0x4 1x20
    alert_rule_test:
      - { alertname: MemholdLeaderUnreachable, eval_time: 5m, exp_alerts: [] }
      - alertname: MemholdLeaderUnreachable
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, job: memhold, instance: b }
            exp_annotations:
              summary: The daemon cannot reach the leader, and refuses changes.
              runbook: docs/postgres.md#when-a-daemon-runs-but-cannot-serve
      - { alertname: MemholdSettingsDiffer, eval_time: 19m, exp_alerts: [] }
      - alertname: MemholdSettingsDiffer
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, job: memhold, instance: c }
            exp_annotations:
              summary: The daemon's settings are not the leader's, so a failover would change them.
              runbook: docs/postgres.md#settings
      - { alertname: MemholdDown, eval_time: 6m, exp_alerts: [] }
      - alertname: MemholdDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: critical, job: memhold, instance: d }
            exp_annotations:
              summary: The daemon does not answer.
              runbook: docs/deploy.md#when-it-does-not-start

  # At 100 writes a second, b falls behind. c does not, whatever a follower last heard of it.
  - interval: 1m
    input_series:
      - series: memhold_leader{job="memhold",instance="a"}
        values: 1x30
      - series: memhold_postgres_up{job="memhold",instance="a"}
        values: 1x30
      - series: memhold_revision{job="memhold",instance="a"}
        values: 0+6000x30
      - series: memhold_follower_lag_revisions{daemon="b",job="memhold",instance="a"}
        values: 0x9 700x20
      - series: memhold_follower_lag_revisions{daemon="c",job="memhold",instance="a"}
        values: 0x4 500x25
      - series: memhold_leader{job="memhold",instance="b"}
        values: 0x30
      - series: memhold_postgres_up{job="memhold",instance="b"}
        values: 1x30
      - series: memhold_revision{job="memhold",instance="b"}
        values: 0x30
      - series: memhold_follower_lag_revisions{daemon="c",job="memhold",instance="b"}
        values: 700x30
    alert_rule_test:
      - { alertname: MemholdFollowerLagging, eval_time: 14m, exp_alerts: [] }
      - alertname: MemholdFollowerLagging
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, job: memhold, daemon: b }
            exp_annotations:
              summary: A follower is over five seconds of writes behind, and its reads wait.
              runbook: docs/postgres.md#who-does-what

  # b's backup counts for a, even once b is gone. One of a store in files does not.
  - interval: 1m
    input_series:
      - series: memhold_backup_time_seconds{job="memhold",instance="a"}
        values: 0x1800
      - series: memhold_start_time_seconds{job="memhold",instance="a"}
        values: 1x1800
      - series: memhold_postgres_up{job="memhold",instance="a"}
        values: 1x1800
      - series: memhold_backup_time_seconds{job="memhold",instance="b"}
        values: 0x119 7200x59
      - series: memhold_start_time_seconds{job="memhold",instance="b"}
        values: 1x179
      - series: memhold_postgres_up{job="memhold",instance="b"}
        values: 1x179
      - series: memhold_backup_time_seconds{job="memhold",instance="files"}
        values: 0+60x1800
      - series: memhold_start_time_seconds{job="memhold",instance="files"}
        values: 1x1800
    alert_rule_test:
      - { alertname: MemholdBackupOld, eval_time: 10h, exp_alerts: [] }
      - { alertname: MemholdBackupOld, eval_time: 28h, exp_alerts: [] }
      - alertname: MemholdBackupOld
        eval_time: 29h
        exp_alerts:
          - exp_labels: { severity: warning, job: memhold }
            exp_annotations:
              summary: No backup has been taken for 26 hours.
              runbook: docs/deploy.md#backups

  # The store's gauges fire once, at the leader.
  - interval: 1m
    input_series:
      - series: memhold_leader{job="memhold",instance="a"}
        values: 1x40
      - series: memhold_leader{job="memhold",instance="b"}
        values: 0x40
      - series: memhold_store_full{job="memhold",instance="a"}
        values: 1x40
      - series: memhold_store_full{job="memhold",instance="b"}
        values: 1x40
      - series: memhold_log_bytes{job="memhold",instance="a"}
        values: 90x40
      - series: memhold_log_bytes{job="memhold",instance="b"}
        values: 90x40
      - series: memhold_quota_bytes{job="memhold",instance="a"}
        values: 100x40
      - series: memhold_quota_bytes{job="memhold",instance="b"}
        values: 100x40
      - series: memhold_oldest_lease_seconds{job="memhold",instance="a"}
        values: 4000x40
      - series: memhold_oldest_lease_seconds{job="memhold",instance="b"}
        values: 4000x40
      - series: memhold_pool_work{state="failed",job="memhold",instance="a"}
        values: 1x40
      - series: memhold_pool_work{state="failed",job="memhold",instance="b"}
        values: 1x40
      - series: memhold_pending_erasures{job="memhold",instance="a"}
        values: 1x40
      - series: memhold_pending_erasures{job="memhold",instance="b"}
        values: 1x40
      - series: memhold_oldest_proposal_seconds{job="memhold",instance="a"}
        values: 300000x40
      - series: memhold_oldest_proposal_seconds{job="memhold",instance="b"}
        values: 300000x40
    alert_rule_test:
      - alertname: MemholdStoreFull
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: critical, job: memhold, instance: a }
            exp_annotations:
              summary: Writes are refused for want of room.
              runbook: docs/runbook.md#a-full-disk
      - alertname: MemholdQuotaNear
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: warning, job: memhold, instance: a }
            exp_annotations:
              summary: The log has passed 85% of its quota.
              runbook: docs/runbook.md#a-full-disk
      - alertname: MemholdLeaseHeldLong
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: warning, job: memhold, instance: a }
            exp_annotations:
              summary: A lease has been held for over an hour.
              runbook: docs/runbook.md#a-stuck-agent
      - alertname: MemholdWorkFailed
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: warning, job: memhold, instance: a, state: failed }
            exp_annotations:
              summary: Work in the pool is out of attempts.
              runbook: docs/runbook.md#a-stuck-agent
      - alertname: MemholdErasurePending
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: warning, job: memhold, instance: a }
            exp_annotations:
              summary: Text that was purged is still on the disk.
              runbook: docs/repair.md#purge
      - alertname: MemholdProposalsWaiting
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: info, job: memhold, instance: a }
            exp_annotations:
              summary: A proposal has waited three days for a review.
              runbook: docs/proposals.md#review
