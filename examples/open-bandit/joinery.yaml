datasets:
  - name: bandit
    version: 1
    owner: ranking-team
    labels:
      clicked: { action: click, window: 1h, grace: 1d }
