- kind: Job
  id: 7
  name: prepare
  script: |
    #!/bin/sh
    echo "größe 😀"
  resources: {cpus: 0.5, mem: 1610612736}
  time: 90m
  status: {state: running, fromALaterVersion: true}
- <<: [{kind: Job, retries: 2}, {retries: 9, hold: false}]
  command: [sleep, "10"]
  env: {COUNT: "1"}
  after: [{job: prepare, when: any}]
  begin: 2027-01-05T09:00:00Z
  hold: true
  retryOn: [oom, 75]
