# The least that Prometheus needs. The alerts expect this job's name.
global:
  scrape_interval: 30s
  evaluation_interval: 30s

rule_files:
  - alerts.yaml

scrape_configs:
  - job_name: memhold
    # With TLS, add `scheme: https` and `tls_config: {ca_file: FILE}`.
    # With several daemons, list each one, and never their load balancer.
    static_configs:
      - targets: ["127.0.0.1:7411"]
