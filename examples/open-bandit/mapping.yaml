timezone: UTC
consent: true
events:
  - type: impression
    columns: { time: timestamp, item_id: item_id, position: position, propensity: propensity_score }
  - type: outcome
    when: click
    columns: { time: timestamp }
    constants: { action: click }
