global:
  scrape_interval: 15s

rule_files:
  - alerts.yml

# Compose's DNS lists every container of a service, so scaling out needs no change here.
scrape_configs:
  - job_name: learner
    dns_sd_configs:
      - { names: [learner], type: A, port: 9410 }
  - job_name: predictor
    dns_sd_configs:
      - { names: [predictor], type: A, port: 9410 }
  - job_name: feed
    dns_sd_configs:
      - { names: [feed], type: A, port: 9410 }
  - job_name: api
    dns_sd_configs:
      - { names: [api], type: A, port: 9410 }
