rule_files: [rules.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="joinery"}', values: 1x20 0x20 }
      - { series: 'joinery_http_request_seconds_count{route="/v1/events", status="200"}', values: 0+100x40 }
      - { series: 'joinery_http_request_seconds_count{route="/v1/events", status="503"}', values: 0x20 50+50x20 }
      - { series: 'joinery_job_last_success_seconds{job_name="settle"}', values: 0+60x20 1200x20 }
      - { series: 'joinery_undelivered_alerts{receiver="pager"}', values: 0x20 1x20 }
      - { series: 'joinery_alerts_firing{rule="field_drifted", severity="warning"}', values: 0x20 1x20 }
      - { series: joinery_runs_jobs, values: 1x40 }
    promql_expr_test:
      - { eval_time: 19m, expr: ALERTS, exp_samples: [] }
      - eval_time: 39m
        expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        exp_samples:
          - { labels: '{alertname="JoineryDown", severity="page"}', value: 1 }
          - { labels: '{alertname="JoineryRefusesEvents", severity="page"}', value: 1 }
          - { labels: '{alertname="JoineryJobStalled", severity="page"}', value: 1 }
          - { labels: '{alertname="JoineryAlertsUndelivered", severity="page"}', value: 1 }
          - { labels: '{alertname="JoineryAlertFiring", severity="warning"}', value: 1 }
  - interval: 1m
    input_series:
      - { series: 'up{job="joinery"}', values: 1x10 }
      - { series: joinery_runs_jobs, values: 0x10 }
    alert_rule_test:
      - eval_time: 5m
        alertname: JoineryNobodyRunsJobs
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations: { summary: "No process runs the jobs, so there are no builds and no alerts." }
