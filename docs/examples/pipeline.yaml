# Four steps in one file: make the input, square each piece, check each square as
# soon as it is there, and sum them. It writes into ./pipeline.
#
#   muster apply -f pipeline.yaml && muster logs last -f
- kind: Job
  name: split
  resources: &small {cpus: 0.25, mem: 64M}
  script: |
    mkdir -p pipeline
    for i in 1 2 3 4; do echo "$i" > "pipeline/$i.in"; done

- kind: Job
  name: square
  resources: *small
  array: 1-4%2
  after: [{job: split}]
  script: |
    n=$(cat "pipeline/$MUSTER_TASK_INDEX.in")
    echo $((n * n)) > "pipeline/$MUSTER_TASK_INDEX.out"

- kind: Job
  name: check
  resources: *small
  array: 1-4
  after: [{job: square, when: each}]
  script: test -s "pipeline/$MUSTER_TASK_INDEX.out"

- kind: Job
  name: sum
  resources: *small
  after: [{job: check}]
  command: [sh, -c, "cat pipeline/*.out | awk '{s += $1} END {print s}'"]
