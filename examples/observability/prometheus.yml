global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: collector
    honor_labels: true # keep each app's service name as `job`, and each worker as `instance`
    static_configs:
      - targets: [collector:8889]
