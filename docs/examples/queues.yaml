# A tree of queues, with the policy that sends jobs to them. For admins.
# It replaces the whole policy, so add any settings that yours has.
#
#   muster apply -f queues.yaml
#   muster submit --label team=vision -- ./train
#   muster get queues
kind: Policy
reclaim: true
routes:
  - {selector: team=vision, queue: research/vision}
  - {group: speech, queue: research/speech}
---
kind: Queue
name: research
weight: 3
maxTime: 7d
defaults: {time: 4h}
---
kind: Queue
name: research/vision
order: short-first
perUser: {cpus: 64}
---
kind: Queue
name: research/speech
users: ["@speech"]
---
kind: Queue
name: builds
guarantee: {cpus: 1, mem: 1G}
capability: {gpus: 0}
