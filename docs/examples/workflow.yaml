# An hourly load, and a report that waits for all of yesterday's loads.
kind: Workflow
name: load
schedule: {cron: "5 * * * *", timeZone: Europe/Berlin}
steps:
  - name: fetch
    command: [sh, -c, 'echo "rows from $MUSTER_PREVIOUS_PLANNED_TIME to $MUSTER_PLANNED_TIME"']
    retries: 2
---
kind: Workflow
name: report
schedule: {cron: "0 6 * * *", timeZone: Europe/Berlin}
dependsOn:
  - {workflow: load, window: {from: -30h, to: -6h}}
deadline: 2h
notify:
  when: [failed, late]
  command: [sh, -c, 'echo "$MUSTER_NOTIFY_INSTANCE is $MUSTER_NOTIFY_STATE: $MUSTER_NOTIFY_MESSAGE"']
steps:
  - {name: sum, command: [echo, summed]}
  - {name: charts, command: [echo, drawn], needs: [sum], onFailure: continue}
  - {name: tables, command: [echo, set], needs: [sum]}
  - {name: mail, command: [echo, sent], needs: [charts, tables]}
