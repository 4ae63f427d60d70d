datasets:
  # Its windows are short, so that a first try needs no wait.
  - name: books
    version: 1
    owner: my-team
    labels:
      clicked: { action: click, window: 30s, grace: 0s }
      bought: { action: purchase, window: 30s, grace: 0s }
    inputs: { rating: number }
