# For one deployment, scraped as the job emas.
groups:
  - name: emas
    rules:
      - alert: EmasDown
        expr: up{job="emas"} == 0 or absent(up{job="emas"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A replica cannot be scraped.
      - alert: EmasStoreDown
        expr: emas_store_up == 0
        for: 15s
        labels: {severity: critical}
        annotations:
          summary: A replica cannot use the store. Guards refuse everything 30 seconds after the last replica fails.
      - alert: EmasStoreLostChanges
        expr: increase(emas_store_losses_total[30m]) > 0
        labels: {severity: critical}
        annotations:
          summary: Redis lost changes. The audit event store.changes_lost says whether all were put back.
      - alert: EmasRevocationsFailing
        expr: increase(emas_store_commit_seconds_count{kind="critical",result="error"}[2m]) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: Revocations or policy changes cannot be stored or replicated.
      - alert: EmasErrors
        expr: sum(rate(emas_requests_total{status=~"5.."}[5m])) / sum(rate(emas_requests_total[5m])) > 0.02
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: More than 2% of requests fail. The log gives the reasons.
      - alert: EmasShedding
        expr: rate(emas_requests_shed_total[2m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A replica is turning requests away.
      - alert: EmasSlowTokens
        expr: histogram_quantile(0.99, sum by (le) (rate(emas_request_seconds_bucket{route="/token"}[5m]))) > 2.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Token requests are slow. Look at the store and the identity provider.
      - alert: EmasChoreFailing
        expr: increase(emas_chore_failures_total[3m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Background work keeps failing, or Redis may now evict. The log says which.
      - alert: EmasPoliciesDiffer
        expr: max(emas_policy_version) != min(emas_policy_version)
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The replicas have different policies, so they may not share a store.
