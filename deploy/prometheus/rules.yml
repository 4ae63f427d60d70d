# For a scrape job named joinery. The first five notice what Joinery cannot report itself.
groups:
  - name: joinery
    rules:
      - alert: JoineryDown
        expr: up{job="joinery"} == 0 or absent(up{job="joinery"})
        for: 3m
        labels: { severity: page }
        annotations: { summary: Joinery does not answer. }
      - alert: JoineryRefusesEvents
        expr: |
          sum(rate(joinery_http_request_seconds_count{route="/v1/events", status=~"429|5.."}[5m]))
            / sum(rate(joinery_http_request_seconds_count{route="/v1/events"}[5m])) > 0.05
        for: 5m
        labels: { severity: page }
        annotations: { summary: The collector turns away more than 5% of requests. }
      - alert: JoineryJobStalled
        expr: time() - max by (job_name) (joinery_job_last_success_seconds{job_name=~"settle|health|alerts"}) > 600
        for: 2m
        labels: { severity: page }
        annotations: { summary: "The job {{ $labels.job_name }} has not succeeded for ten minutes." }
      - alert: JoineryNobodyRunsJobs
        expr: absent(joinery_runs_jobs == 1) and on () (max(up{job="joinery"}) == 1)
        for: 3m
        labels: { severity: page }
        annotations: { summary: "No process runs the jobs, so there are no builds and no alerts." }
      - alert: JoineryAlertsUndelivered
        expr: max by (receiver) (joinery_undelivered_alerts) > 0
        for: 10m
        labels: { severity: page }
        annotations: { summary: "The receiver {{ $labels.receiver }} does not take Joinery's alerts." }
      # Leave this one out if Joinery has receivers of its own.
      - alert: JoineryAlertFiring
        expr: max by (rule, severity) (joinery_alerts_firing) > 0
        annotations: { summary: "{{ $labels.rule }} is firing. `joinery alerts list` names the slice." }
