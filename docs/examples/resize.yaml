# A queue whose tasks book what they turn out to need. For admins.
#
#   muster apply -f resize.yaml
#   muster submit --queue adaptive/batch -- ./simulate
#   muster top
kind: Queue
name: adaptive
resize:
  interval: 5m
  minElapsed: 1m
  cpu: inc-dec
  mem: inc-dec
  max: {cpus: 16, mem: 64G}
---
# Beneath it, one that only grows, and keeps a fixed margin.
kind: Queue
name: adaptive/cautious
resize: {cpu: inc, mem: inc, window: 6h, headroom: 25%}
---
# And one that has the settings of its parent.
kind: Queue
name: adaptive/batch
