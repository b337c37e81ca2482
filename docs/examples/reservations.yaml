# Room that is kept for some jobs. For admins; it needs the queues of queues.yaml, and a pool of four CPUs.
#
#   muster apply -f reservations.yaml
#   muster run --queue research/vision --reservation debug -- ./test
#
# From now on, for two hours.
kind: Reservation
name: debug
duration: 2h
resources: {cpus: 1, mem: 1G}
count: 2
for: {queues: [research]}
---
# For good, and only for tasks whose node has failed or was drained.
kind: Reservation
name: spare
resources: {cpus: 1, mem: 1G}
buffer: true
