# The smallest job, with a name and a time limit.
#
#   muster apply -f hello.yaml && muster logs last -f
kind: Job
name: hello
command: [echo, hello from muster]
time: 1m
