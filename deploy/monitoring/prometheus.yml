global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: headsmith-generator
    static_configs:
      - targets: [generator:8080]
  - job_name: headsmith-evaluator
    static_configs:
      - targets: [evaluator:8080]
