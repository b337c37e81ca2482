# The pool's settings, for admins. A field that is left out returns to its default.
#
#   muster apply -f policy.yaml --dry-run
kind: Policy
grace: 10s
lostAfter: 5m
history: {age: 7d, jobs: 50000}
limits: {waitingJobs: 10000, output: 16M}
