global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: phrasebar
    static_configs:
      - targets: ["server:9464"]
  - job_name: phrasebar-gateway
    dns_sd_configs:  # finds no target where there is no gateway
      - {names: [gateway], type: A, port: 9465}
