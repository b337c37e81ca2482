# muster apply -f service.yaml; muster scale web 3; muster logs web -f
kind: Balancer
name: cheap-first
weight: 20
targets: [{selector: app=web}]
tiers:
  - {selector: billing=prepaid, priority: 100}
  - {selector: billing=spot, priority: 50}
---
kind: Service
name: web
labels: {app: web}
replicas: 2
chdir: /
resources: {cpus: 0.5, mem: 64M}
script: |
  echo "replica $MUSTER_TASK_INDEX is up on $MUSTER_NODE"
  exec sleep 1000000
