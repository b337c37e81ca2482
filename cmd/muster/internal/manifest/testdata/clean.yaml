kind: Job
name: prepare
script: |
  #!/bin/sh
  echo "größe 😀"
resources: {cpus: 0.5, mem: 1536M}
time: 1h30m
---
kind: Job
command: [sleep, "10"]
env: {COUNT: "1"}
after: [{job: prepare, when: any}]
begin: 2027-01-05T09:00:00Z
hold: true
retries: 2
retryOn: [oom, 75]
