# Scrapes a muster pool, from a host that is one of its nodes:
#
#   prometheus --config.file /usr/share/muster/prometheus/prometheus.yml
#
# Each node needs http: ":7412" in its settings, or only this host is found.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  # One job for each pool. The alerts expect its name to begin with "muster".
  - job_name: muster
    http_sd_configs:
      # Any node knows them all. Name a second, so that new nodes are found while the first is down.
      - url: http://127.0.0.1:7412/targets
        refresh_interval: 30s
