# Three tasks of two kinds, which start together or not at all.
#
#   muster apply -f gang.yaml
#   muster logs last -f
kind: Job
name: gang
command: [sh, -c, 'echo "$MUSTER_ROLE is $RANK of $WORLD_SIZE"']
resources: {cpus: 0.5}
roles:
  - {name: server, resources: {mem: 256M}}
  - {name: worker, tasks: 2}
