%YAML 1.2
---
# An empty document.
---
Kind: JOB
NAME: prepare
Script: "#!/bin/sh\r\necho \"größe 😀\"\r\n"
Resources:
    CPUs: 500m
    Mem: 1.5 GiB
time: 1:30:00
labels:

---

kind: job
command:
- sleep
- 10
env: [COUNT=1]
after: {job: prepare, when: ANY}
begin: 2027/01/05 09:00 UTC
hold: Yes
retries: "2.0"
retry_on: [OOM, "75"]
...
---
