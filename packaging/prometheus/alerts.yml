# Alerts for muster pools. Each pool is a job whose name begins with "muster", scraped at least every 30s.
#
# Pool-wide series come from whichever node leads. "max by" drops that node's labels, and last_over_time
# bridges an election, so a change of leader neither repeats an alert, nor resolves it, nor starts its clock again.
groups:
  - name: muster-pool
    rules:
      - alert: MusterNotDiscovered
        expr: absent(up{job=~"muster.*"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Prometheus knows of no muster node.
          remedy: Fetch the URL in http_sd_configs. A 503 means that the pool has no leader; run `muster doctor` on a node.

      - alert: MusterNoLeader
        expr: group by (job) (up{job=~"muster.*"}) unless on (job) muster_raft_leader == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No node of {{ $labels.job }} is seen to lead. Without a leader tasks go on, but nothing starts.
          remedy: >-
            Bring a majority of the voters back; `muster doctor` names them. If they are gone for good, run `muster recover`.
            If the pool does have a leader, open that node's HTTP port to Prometheus.

      - alert: MusterVoterDown
        expr: max by (job) (last_over_time(muster_raft_voters[2m]) - last_over_time(muster_raft_healthy_voters[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Voters of {{ $labels.job }} that do not answer: {{ $value }}. The pool stops if half of them fail."
          remedy: Run `muster doctor` to see which. Bring it back, or join another full member to take its seat.

      - alert: MusterFrequentElections
        expr: max by (job) (changes(muster_raft_term[15m])) > 3
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} has had {{ $value }} elections in 15 minutes."
          remedy: Unless you are restarting the voters, look for packet loss between them, a stalling disk, or a host without spare CPU.

      - alert: MusterSlowCommits
        expr: histogram_quantile(0.9, sum by (job, le) (rate(muster_raft_commit_duration_seconds_bucket[5m]))) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A tenth of the commits of {{ $labels.job }} take over {{ $value | humanizeDuration }}, and every change waits for one.
          remedy: Give the voters' data directories a disk that syncs quickly and that tasks do not share, and check the network between them.

      - alert: MusterSlowScheduler
        expr: histogram_quantile(0.9, sum by (job, le) (rate(muster_scheduler_pass_duration_seconds_bucket[5m]))) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A tenth of the scheduler's passes in {{ $labels.job }} take over {{ $value | humanizeDuration }}.
          remedy: Reserve CPUs for the agent on the voters. Have users submit like jobs as arrays, or at least with like requests.

      - alert: MusterVersionsDiffer
        expr: count by (job) (group by (job, version) (muster_build_info)) > 1
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: The nodes of {{ $labels.job }} have run {{ $value }} versions of muster for six hours.
          remedy: Finish the upgrade. `muster doctor` names the nodes that are behind.

  - name: muster-nodes
    rules:
      - alert: MusterNodeUnreachable
        expr: >-
          max by (job, node) (label_replace(max by (job, name) (last_over_time(muster_pool_node_unready{state="unreachable"}[2m])), "node", "$1", "name", "(.*)"))
        for: 4m
        labels: {severity: warning}
        annotations:
          summary: The leader does not hear from node {{ $labels.node }}.
          remedy: Check its host, its network and `systemctl status muster`. If it is gone for good, run `muster node remove {{ $labels.node }}`.

      - alert: MusterNodeNotScraped
        expr: >-
          up{job=~"muster.*"} == 0
          and on (job) last_over_time(muster_raft_voters[2m])
          unless on (job, node) label_replace(max by (job, name) (last_over_time(muster_pool_node_unready{state="unreachable"}[2m])), "node", "$1", "name", "(.*)")
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Node {{ $labels.node }} is in the pool, but Prometheus cannot scrape it.
          remedy: Let Prometheus reach {{ $labels.instance }}, or correct `http` or `advertise` in that node's settings.

      - alert: MusterNodeUnhealthy
        expr: muster_node_healthy == 0 and on (job) last_over_time(muster_raft_voters[2m])
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Node {{ $labels.node }} cannot do its work, though the pool has a leader.
          remedy: http://{{ $labels.instance }}/healthz gives the cause, and `muster doctor` on that host the remedy.

      - alert: MusterNodeFailsTasks
        expr: >-
          max by (job, node) (label_replace(max by (job, name) (last_over_time(muster_pool_node_failures[2m])), "node", "$1", "name", "(.*)"))
        labels: {severity: critical}
        annotations:
          summary: The last {{ $value }} tasks on node {{ $labels.node }} have failed, and the node is to blame.
          remedy: Run `muster node drain {{ $labels.node }}` before it takes more. `muster doctor` shows how they failed.

      - alert: MusterDiskLow
        expr: muster_node_disk_free_bytes < 10 * 2^30 and muster_node_disk_free_bytes < 0.1 * muster_node_disk_size_bytes
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The data directory of node {{ $labels.node }} has {{ $value | humanize1024 }}B left. A voter stops when it is full.
          remedy: Free some space, or keep less output by lowering `history` or `limits.output` in the policy.

      - alert: MusterCertificateExpiring
        expr: muster_node_certificate_expiry_timestamp_seconds - time() < 30 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The certificate of node {{ $labels.node }} ends in {{ $value | humanizeDuration }}, and should have been renewed long ago.
          remedy: Check that host's clock, and look for "cannot renew" in its agent's log.

      - alert: MusterGPUOut
        expr: muster_node_gpus_out > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "GPUs of node {{ $labels.node }} that are taken out: {{ $value }}."
          remedy: "`muster get node {{ $labels.node }}` gives the fault. Drain the node, and reset or replace the GPU."

      - alert: MusterTasksStuck
        expr: muster_node_stuck_tasks > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Tasks on node {{ $labels.node }} that have outlived SIGKILL, and keep their room: {{ $value }}."
          remedy: "`muster get node {{ $labels.node }}` names them. Look for a hung mount or device; failing that, drain the node and reboot it."

      - alert: MusterMemoryPressure
        expr: rate(muster_node_pressure_seconds_total{resource="mem", stalled="full"}[5m]) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Node {{ $labels.node }} stands still for {{ $value | humanizePercentage }} of the time, for want of memory.
          remedy: Find tasks at or above their bookings with `muster top`, and give them more `mem`. If the host itself needs more, have the node offer less.

  - name: muster-work
    rules:
      - alert: MusterQueueStuck
        expr: >-
          max by (job, queue) (last_over_time(muster_queue_longest_wait_seconds[2m])) > 3600
          and max by (job, queue) (last_over_time(muster_queue_tasks{state="running"}[2m])) == 0
          unless sum by (job, queue) (increase(muster_queue_wait_seconds_count[1h])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Queue {{ $labels.queue }} runs nothing and has started nothing for an hour, while a task has waited {{ $value | humanizeDuration }}.
          remedy: "`muster why queue {{ $labels.queue }}` says what holds it back, and `muster why JOB` what one of its jobs lacks."

      - alert: MusterGuaranteeNotKept
        expr: max by (job, queue, resource) (last_over_time(muster_queue_guarantee[2m]) - last_over_time(muster_queue_guarantee_kept[2m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The pool is too small to keep the {{ $labels.resource }} that queue {{ $labels.queue }} is guaranteed.
          remedy: Bring back or add nodes, or lower the guarantees. `muster get queues` lists them.

      - alert: MusterMemoryEvictions
        expr: sum by (job, queue) (increase(muster_queue_evictions_total{cause="memory"}[1h])) > 5
        labels: {severity: warning}
        annotations:
          summary: Nodes that ran short of memory have evicted about {{ $value | printf "%.0f" }} tasks of queue {{ $labels.queue }} in an hour.
          remedy: Raise `headroom` or `window` in the queue's `resize`, or have its jobs ask for more `mem`.

      - alert: MusterWorkflowLate
        expr: max by (job, workflow) (last_over_time(muster_workflow_lateness_seconds[2m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Workflow {{ $labels.workflow }} is {{ $value | humanizeDuration }} past its deadline.
          remedy: Find the instance with `muster get instances {{ $labels.workflow }}`, and ask `muster why {{ $labels.workflow }}@TIME` what holds it up.

      - alert: MusterWorkflowFailed
        expr: max by (job, workflow) (last_over_time(muster_workflow_failed[2m])) == 1
        labels: {severity: warning}
        annotations:
          summary: The latest instance of workflow {{ $labels.workflow }} has failed, or one is suspended.
          remedy: Find it with `muster get instances {{ $labels.workflow }}`, mend the cause, and use `muster instance rerun` or `resume`.

      - alert: MusterServiceShort
        expr: max by (job, service) (last_over_time(muster_service_wanted_replicas[2m]) - last_over_time(muster_service_ready_replicas[2m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Replicas of service {{ $labels.service }} that are not ready: {{ $value }}."
          remedy: "`muster why {{ $labels.service }}` says why, and `muster logs {{ $labels.service }}` shows what they print."
