# A job that fails twice with a passing error, is retried, and tells of its end
# in ./retries.txt.
#
#   muster apply -f retries.yaml && muster wait last
#   muster get tasks last --attempts
kind: Job
name: flaky
script: |
  echo "attempt $MUSTER_ATTEMPT"
  [ "$MUSTER_ATTEMPT" -ge 3 ] || exit 75
resources: {mem: 64M}
retries: 3
retryOn: [75, oom, lost]
retryDelay: 100ms
oomGrowth: 2
notify:
  when: [failed, succeeded]
  command: [sh, -c, 'echo "$MUSTER_NOTIFY_JOB_NAME $MUSTER_NOTIFY_STATE" > retries.txt']
