# promtool test rules alerts_test.yml
#
# A sample is a minute. Each test asks for all that fires, so whatever it does not list must be quiet.
# Where node a's series goes stale and b's begins, the leader has changed, with a minute in which neither leads.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: MusterVoterDown, through a change of leader, until the voter is back
    interval: 1m
    input_series:
      - &up {series: 'up{job="muster",node="a"}', values: 1x400}
      - &leads {series: 'muster_raft_leader{job="muster",node="a"}', values: 1x400}
      - {series: 'muster_raft_voters{job="muster",node="a"}', values: 3x2 stale}
      - {series: 'muster_raft_voters{job="muster",node="b"}', values: _x4 3x30}
      - {series: 'muster_raft_healthy_voters{job="muster",node="a"}', values: 2x2 stale}
      - {series: 'muster_raft_healthy_voters{job="muster",node="b"}', values: _x4 2x6 3x20}
    promql_expr_test:
      - {eval_time: 4m, expr: &firing 'sum without (alertstate) (ALERTS{alertstate="firing"})', exp_samples: []}
      - {eval_time: 5m, expr: *firing, exp_samples: [{value: 1, labels: '{alertname="MusterVoterDown",job="muster",severity="warning"}'}]}
      - {eval_time: 12m, expr: *firing, exp_samples: []}

  - name: MusterNotDiscovered, until there is a target
    interval: 1m
    input_series:
      - {series: 'up{job="muster",node="a"}', values: _x10 1x10}
      - {series: 'muster_raft_leader{job="muster",node="a"}', values: _x10 1x10}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing, exp_samples: []}
      - {eval_time: 6m, expr: *firing, exp_samples: [{value: 1, labels: '{alertname="MusterNotDiscovered",severity="critical"}'}]}
      - {eval_time: 11m, expr: *firing, exp_samples: []}

  - name: MusterNoLeader, not for an election, but for a lost quorum
    interval: 1m
    input_series:
      - {series: 'up{job="muster",node="a"}', values: 1x20}
      - {series: 'up{job="muster",node="b"}', values: 1x20}
      - {series: 'muster_raft_leader{job="muster",node="a"}', values: 1x2 0x20}
      - {series: 'muster_raft_leader{job="muster",node="b"}', values: 0x3 1x5 0x10}
      - {series: 'muster_node_healthy{job="muster",node="b"}', values: 1x9 0x10}
      - {series: 'muster_raft_voters{job="muster",node="b"}', values: _x4 3x5 stale}
    promql_expr_test:
      - {eval_time: 3m, expr: *firing, exp_samples: []}
      - {eval_time: 4m, expr: *firing, exp_samples: []}
      - {eval_time: 11m, expr: *firing, exp_samples: [{value: 1, labels: '{alertname="MusterNoLeader",job="muster",severity="critical"}'}]}
      - {eval_time: 18m, expr: *firing, exp_samples: [{value: 1, labels: '{alertname="MusterNoLeader",job="muster",severity="critical"}'}]}

  - name: MusterFrequentElections, not for the few of an upgrade
    interval: 1m
    input_series:
      - *up
      - *leads
      - {series: 'muster_raft_term{job="muster",node="a"}', values: 2 3 4 5x20 6+1x10}
      - {series: 'muster_raft_term{job="muster",node="b"}', values: 2 3 4 5x20 6+1x10}
    promql_expr_test:
      - {eval_time: 15m, expr: *firing, exp_samples: []}
      - {eval_time: 33m, expr: *firing, exp_samples: [{value: 1, labels: '{alertname="MusterFrequentElections",job="muster",severity="warning"}'}]}

  - name: MusterSlowCommits, once it has become slow, through a change of leader
    interval: 1m
    input_series:
      - *up
      - *leads
      - {series: 'muster_raft_commit_duration_seconds_bucket{job="muster",node="a",le="0.25"}', values: 0+60x10 600x6 stale}
      - {series: 'muster_raft_commit_duration_seconds_bucket{job="muster",node="b",le="0.25"}', values: _x19 0x20}
      - {series: 'muster_raft_commit_duration_seconds_bucket{job="muster",node="a",le="0.5"}', values: 0+60x17 stale}
      - {series: 'muster_raft_commit_duration_seconds_bucket{job="muster",node="b",le="0.5"}', values: _x19 0+60x20}
      - {series: 'muster_raft_commit_duration_seconds_bucket{job="muster",node="a",le="+Inf"}', values: 0+60x17 stale}
      - {series: 'muster_raft_commit_duration_seconds_bucket{job="muster",node="b",le="+Inf"}', values: _x19 0+60x20}
    promql_expr_test:
      - {eval_time: 15m, expr: *firing, exp_samples: []}
      - {eval_time: 23m, expr: *firing, exp_samples: [{value: 1, labels: '{alertname="MusterSlowCommits",job="muster",severity="warning"}'}]}

  - name: MusterSlowScheduler, once it has become slow, through a change of leader
    interval: 1m
    input_series:
      - *up
      - *leads
      - {series: 'muster_scheduler_pass_duration_seconds_bucket{job="muster",node="a",le="0.5"}', values: 0+60x10 600x6 stale}
      - {series: 'muster_scheduler_pass_duration_seconds_bucket{job="muster",node="b",le="0.5"}', values: _x19 0x20}
      - {series: 'muster_scheduler_pass_duration_seconds_bucket{job="muster",node="a",le="1"}', values: 0+60x17 stale}
      - {series: 'muster_scheduler_pass_duration_seconds_bucket{job="muster",node="b",le="1"}', values: _x19 0+60x20}
      - {series: 'muster_scheduler_pass_duration_seconds_bucket{job="muster",node="a",le="+Inf"}', values: 0+60x17 stale}
      - {series: 'muster_scheduler_pass_duration_seconds_bucket{job="muster",node="b",le="+Inf"}', values: _x19 0+60x20}
    promql_expr_test:
      - {eval_time: 15m, expr: *firing, exp_samples: []}
      - {eval_time: 23m, expr: *firing, exp_samples: [{value: 1, labels: '{alertname="MusterSlowScheduler",job="muster",severity="warning"}'}]}

  - name: MusterVersionsDiffer, not during an upgrade
    interval: 1m
    input_series:
      - *up
      - *leads
      - {series: 'muster_build_info{job="muster",node="a",version="1"}', values: 1x380 stale}
      - {series: 'muster_build_info{job="muster",node="a",version="2"}', values: _x381 1x19}
      - {series: 'muster_build_info{job="muster",node="b",version="2"}', values: 1x400}
    promql_expr_test:
      - {eval_time: 5h, expr: *firing, exp_samples: []}
      - {eval_time: 6h10m, expr: *firing, exp_samples: [{value: 1, labels: '{alertname="MusterVersionsDiffer",job="muster",severity="warning"}'}]}
      - {eval_time: 6h30m, expr: *firing, exp_samples: []}

  - name: MusterNodeUnreachable, alone, through a change of leader, and not for a restart or a drain
    interval: 1m
    input_series:
      - *up
      - *leads
      - {series: 'muster_pool_node_unready{job="muster",node="a",name="c",state="unreachable"}', values: 1x2 stale}
      - {series: 'muster_pool_node_unready{job="muster",node="b",name="c",state="unreachable"}', values: _x4 1x6 stale}
      - {series: 'muster_raft_voters{job="muster",node="a"}', values: 3x2 stale}
      - {series: 'muster_raft_voters{job="muster",node="b"}', values: _x4 3x30}
      - {series: 'up{job="muster",node="c"}', values: 0x10 1x10}
      - {series: 'muster_pool_node_unready{job="muster",node="a",name="d",state="unreachable"}', values: 1 1 stale}
      - {series: 'muster_pool_node_unready{job="muster",node="a",name="e",state="drained"}', values: 1x2 stale}
      - {series: 'muster_pool_node_unready{job="muster",node="b",name="e",state="drained"}', values: _x4 1x30}
    promql_expr_test:
      - {eval_time: 3m, expr: *firing, exp_samples: []}
      - {eval_time: 4m, expr: *firing, exp_samples: [{value: 1, labels: '{alertname="MusterNodeUnreachable",job="muster",node="c",severity="warning"}'}]}
      - {eval_time: 9m, expr: *firing, exp_samples: [{value: 1, labels: '{alertname="MusterNodeUnreachable",job="muster",node="c",severity="warning"}'}]}
      - {eval_time: 14m, expr: *firing, exp_samples: []}
    alert_rule_test:
      - eval_time: 5m
        alertname: MusterNodeUnreachable
        exp_alerts:
          - exp_labels: {job: muster, node: c, severity: warning}
            exp_annotations:
              summary: The leader does not hear from node c.
              remedy: Check its host, its network and `systemctl status muster`. If it is gone for good, run `muster node remove c`.

  - name: MusterNodeNotScraped, through a change of leader
    interval: 1m
    input_series:
      - *up
      - *leads
      - {series: 'muster_raft_voters{job="muster",node="a"}', values: 3x2 stale}
      - {series: 'muster_raft_voters{job="muster",node="b"}', values: _x4 3x30}
      - {series: 'up{job="muster",node="c",instance="c:7412"}', values: 0x8 1x10}
      - {series: 'up{job="other"}', values: 0x20}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing, exp_samples: []}
      - {eval_time: 5m, expr: *firing, exp_samples: [{value: 1, labels: '{alertname="MusterNodeNotScraped",job="muster",node="c",instance="c:7412",severity="warning"}'}]}
      - {eval_time: 9m, expr: *firing, exp_samples: []}

  - name: MusterNodeUnhealthy, through a change of leader
    interval: 1m
    input_series:
      - *up
      - *leads
      - {series: 'muster_raft_voters{job="muster",node="a"}', values: 3x2 stale}
      - {series: 'muster_raft_voters{job="muster",node="b"}', values: _x4 3x30}
      - {series: 'muster_node_healthy{job="muster",node="c",instance="c:7412"}', values: 0x8 1x10}
      - {series: 'muster_node_healthy{job="muster",node="b"}', values: 1x2 0 1x20}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing, exp_samples: []}
      - {eval_time: 5m, expr: *firing, exp_samples: [{value: 1, labels: '{alertname="MusterNodeUnhealthy",job="muster",node="c",instance="c:7412",severity="warning"}'}]}
      - {eval_time: 9m, expr: *firing, exp_samples: []}

  - name: MusterNodeFailsTasks, through a change of leader, until a task succeeds there
    interval: 1m
    input_series:
      - *up
      - *leads
      - {series: 'muster_pool_node_failures{job="muster",node="a",name="c"}', values: 7x2 stale}
      - {series: 'muster_pool_node_failures{job="muster",node="b",name="c"}', values: _x4 9x2 stale}
    promql_expr_test:
      - {eval_time: 3m, expr: *firing, exp_samples: [{value: 1, labels: '{alertname="MusterNodeFailsTasks",job="muster",node="c",severity="critical"}'}]}
      - {eval_time: 4m, expr: *firing, exp_samples: [{value: 1, labels: '{alertname="MusterNodeFailsTasks",job="muster",node="c",severity="critical"}'}]}
      - {eval_time: 10m, expr: *firing, exp_samples: []}

  - name: MusterDiskLow, not for a small part of a large disk, nor for a small empty one
    interval: 1m
    input_series:
      - *up
      - *leads
      - {series: 'muster_node_disk_free_bytes{job="muster",node="a"}', values: 9000000000x5 500000000x10}
      - {series: 'muster_node_disk_size_bytes{job="muster",node="a"}', values: 10000000000x20}
      - {series: 'muster_node_disk_free_bytes{job="muster",node="b"}', values: 50000000000x20}
      - {series: 'muster_node_disk_size_bytes{job="muster",node="b"}', values: 1000000000000x20}
    promql_expr_test:
      - {eval_time: 8m, expr: *firing, exp_samples: []}
      - {eval_time: 12m, expr: *firing, exp_samples: [{value: 1, labels: '{alertname="MusterDiskLow",job="muster",node="a",severity="warning"}'}]}

  - name: MusterCertificateExpiring, until it is renewed
    interval: 1m
    input_series:
      - *up
      - *leads
      - {series: 'muster_node_certificate_expiry_timestamp_seconds{job="muster",node="a"}', values: 864000x20 31536000x10}
    promql_expr_test:
      - {eval_time: 10m, expr: *firing, exp_samples: []}
      - {eval_time: 16m, expr: *firing, exp_samples: [{value: 1, labels: '{alertname="MusterCertificateExpiring",job="muster",node="a",severity="warning"}'}]}
      - {eval_time: 22m, expr: *firing, exp_samples: []}

  - name: MusterGPUOut, until it is well
    interval: 1m
    input_series:
      - *up
      - *leads
      - {series: 'muster_node_gpus_out{job="muster",node="a"}', values: 1x8 0x10}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing, exp_samples: []}
      - {eval_time: 6m, expr: *firing, exp_samples: [{value: 1, labels: '{alertname="MusterGPUOut",job="muster",node="a",severity="warning"}'}]}
      - {eval_time: 9m, expr: *firing, exp_samples: []}

  - name: MusterTasksStuck, not for one that ends at last
    interval: 1m
    input_series:
      - *up
      - *leads
      - {series: 'muster_node_stuck_tasks{job="muster",node="a"}', values: 1x15}
      - {series: 'muster_node_stuck_tasks{job="muster",node="b"}', values: 1x5 0x10}
    promql_expr_test:
      - {eval_time: 9m, expr: *firing, exp_samples: []}
      - {eval_time: 11m, expr: *firing, exp_samples: [{value: 1, labels: '{alertname="MusterTasksStuck",job="muster",node="a",severity="warning"}'}]}

  - name: MusterMemoryPressure, only for full stalls on memory
    interval: 1m
    input_series:
      - *up
      - *leads
      - {series: 'muster_node_pressure_seconds_total{job="muster",node="a",resource="mem",stalled="full"}', values: 0+12x20}
      - {series: 'muster_node_pressure_seconds_total{job="muster",node="b",resource="mem",stalled="full"}', values: 0+3x20}
      - {series: 'muster_node_pressure_seconds_total{job="muster",node="b",resource="mem",stalled="some"}', values: 0+30x20}
      - {series: 'muster_node_pressure_seconds_total{job="muster",node="b",resource="io",stalled="full"}', values: 0+30x20}
    promql_expr_test:
      - {eval_time: 9m, expr: *firing, exp_samples: []}
      - {eval_time: 15m, expr: *firing, exp_samples: [{value: 1, labels: '{alertname="MusterMemoryPressure",job="muster",node="a",resource="mem",stalled="full",severity="warning"}'}]}

  - name: MusterQueueStuck, through a change of leader, and not for one that is busy, moves or has just begun to wait
    interval: 1m
    input_series:
      - *up
      - *leads
      - {series: 'muster_queue_longest_wait_seconds{job="muster",node="a",queue="stuck"}', values: 4000x2 stale}
      - {series: 'muster_queue_longest_wait_seconds{job="muster",node="b",queue="stuck"}', values: _x4 4000x30}
      - {series: 'muster_queue_tasks{job="muster",node="a",queue="stuck",state="running"}', values: 0x2 stale}
      - {series: 'muster_queue_tasks{job="muster",node="b",queue="stuck",state="running"}', values: _x4 0x30}
      - {series: 'muster_queue_wait_seconds_count{job="muster",node="a",queue="stuck"}', values: 9x2 stale}
      - {series: 'muster_queue_wait_seconds_count{job="muster",node="b",queue="stuck"}', values: _x4 0x20}
      - {series: 'muster_queue_longest_wait_seconds{job="muster",node="b",queue="busy"}', values: _x4 4000x20}
      - {series: 'muster_queue_tasks{job="muster",node="b",queue="busy",state="running"}', values: _x4 3x20}
      - {series: 'muster_queue_wait_seconds_count{job="muster",node="b",queue="busy"}', values: _x4 0x20}
      - {series: 'muster_queue_longest_wait_seconds{job="muster",node="b",queue="moving"}', values: _x4 4000x20}
      - {series: 'muster_queue_tasks{job="muster",node="b",queue="moving",state="running"}', values: _x4 0x20}
      - {series: 'muster_queue_wait_seconds_count{job="muster",node="b",queue="moving"}', values: _x4 0+1x20}
      - {series: 'muster_queue_longest_wait_seconds{job="muster",node="b",queue="young"}', values: _x4 100x20}
      - {series: 'muster_queue_tasks{job="muster",node="b",queue="young",state="running"}', values: _x4 0x20}
      - {series: 'muster_queue_wait_seconds_count{job="muster",node="b",queue="young"}', values: _x4 0x20}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing, exp_samples: []}
      - {eval_time: 5m, expr: *firing, exp_samples: [{value: 1, labels: '{alertname="MusterQueueStuck",job="muster",queue="stuck",severity="warning"}'}]}
      - {eval_time: 15m, expr: *firing, exp_samples: [{value: 1, labels: '{alertname="MusterQueueStuck",job="muster",queue="stuck",severity="warning"}'}]}

  - name: MusterGuaranteeNotKept, through a change of leader, until the pool has grown
    interval: 1m
    input_series:
      - *up
      - *leads
      - {series: 'muster_queue_guarantee{job="muster",node="a",queue="q",resource="cpus"}', values: 8x2 stale}
      - {series: 'muster_queue_guarantee{job="muster",node="b",queue="q",resource="cpus"}', values: _x4 8x30}
      - {series: 'muster_queue_guarantee_kept{job="muster",node="a",queue="q",resource="cpus"}', values: 6x2 stale}
      - {series: 'muster_queue_guarantee_kept{job="muster",node="b",queue="q",resource="cpus"}', values: _x4 6x14 8x10}
    promql_expr_test:
      - {eval_time: 14m, expr: *firing, exp_samples: []}
      - {eval_time: 15m, expr: *firing, exp_samples: [{value: 1, labels: '{alertname="MusterGuaranteeNotKept",job="muster",queue="q",resource="cpus",severity="warning"}'}]}
      - {eval_time: 20m, expr: *firing, exp_samples: []}

  - name: MusterMemoryEvictions, adding up those of two leaders, once each
    interval: 1m
    input_series:
      - *up
      - *leads
      - {series: 'muster_queue_evictions_total{job="muster",node="a",queue="q",cause="memory"}', values: 0 0 4x7 stale}
      - {series: 'muster_queue_evictions_total{job="muster",node="b",queue="q",cause="memory"}', values: _x11 0x8 3x70}
      - {series: 'muster_queue_evictions_total{job="muster",node="b",queue="q",cause="preempt"}', values: _x11 0+9x70}
    promql_expr_test:
      - {eval_time: 15m, expr: *firing, exp_samples: []}
      - {eval_time: 25m, expr: *firing, exp_samples: [{value: 1, labels: '{alertname="MusterMemoryEvictions",job="muster",queue="q",severity="warning"}'}]}
      - {eval_time: 70m, expr: *firing, exp_samples: []}

  - name: MusterWorkflowLate, through a change of leader, until the instance ends
    interval: 1m
    input_series:
      - *up
      - *leads
      - {series: 'muster_workflow_lateness_seconds{job="muster",node="a",workflow="w"}', values: 90x2 stale}
      - {series: 'muster_workflow_lateness_seconds{job="muster",node="b",workflow="w"}', values: _x4 330 390 0x10}
      - {series: 'muster_workflow_lateness_seconds{job="muster",node="a",workflow="punctual"}', values: 0x2 stale}
      - {series: 'muster_workflow_lateness_seconds{job="muster",node="b",workflow="punctual"}', values: _x4 0x30}
    promql_expr_test:
      - {eval_time: 3m, expr: *firing, exp_samples: [{value: 1, labels: '{alertname="MusterWorkflowLate",job="muster",workflow="w",severity="warning"}'}]}
      - {eval_time: 4m, expr: *firing, exp_samples: [{value: 1, labels: '{alertname="MusterWorkflowLate",job="muster",workflow="w",severity="warning"}'}]}
      - {eval_time: 7m, expr: *firing, exp_samples: []}
    alert_rule_test:
      - eval_time: 5m
        alertname: MusterWorkflowLate
        exp_alerts:
          - exp_labels: {job: muster, workflow: w, severity: warning}
            exp_annotations:
              summary: Workflow w is 6m 30s past its deadline.
              remedy: Find the instance with `muster get instances w`, and ask `muster why w@TIME` what holds it up.

  - name: MusterWorkflowFailed, through a change of leader, until a rerun succeeds
    interval: 1m
    input_series:
      - *up
      - *leads
      - {series: 'muster_workflow_failed{job="muster",node="a",workflow="w"}', values: 1x2 stale}
      - {series: 'muster_workflow_failed{job="muster",node="b",workflow="w"}', values: _x4 1 1 0x10}
    promql_expr_test:
      - {eval_time: 3m, expr: *firing, exp_samples: [{value: 1, labels: '{alertname="MusterWorkflowFailed",job="muster",workflow="w",severity="warning"}'}]}
      - {eval_time: 4m, expr: *firing, exp_samples: [{value: 1, labels: '{alertname="MusterWorkflowFailed",job="muster",workflow="w",severity="warning"}'}]}
      - {eval_time: 7m, expr: *firing, exp_samples: []}

  - name: MusterServiceShort, through a change of leader, until all are ready
    interval: 1m
    input_series:
      - *up
      - *leads
      - {series: 'muster_service_wanted_replicas{job="muster",node="a",service="web"}', values: 3x2 stale}
      - {series: 'muster_service_wanted_replicas{job="muster",node="b",service="web"}', values: _x4 3x30}
      - {series: 'muster_service_ready_replicas{job="muster",node="a",service="web"}', values: 2x2 stale}
      - {series: 'muster_service_ready_replicas{job="muster",node="b",service="web"}', values: _x4 2x8 3x10}
    promql_expr_test:
      - {eval_time: 9m, expr: *firing, exp_samples: []}
      - {eval_time: 10m, expr: *firing, exp_samples: [{value: 1, labels: '{alertname="MusterServiceShort",job="muster",service="web",severity="warning"}'}]}
      - {eval_time: 14m, expr: *firing, exp_samples: []}
