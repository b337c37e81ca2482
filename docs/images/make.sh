#!/bin/sh
# Makes the pictures of the web page again, as root, in about five minutes:
#
#   make build && docs/images/make.sh bin/muster
#
# It rehearses a pool of 15 nodes on loopback. With "stay" as a second argument it prints a link in place of the pictures, and
# waits for Ctrl-C. The users exist only in a mount namespace of its own.
set -eu
[ -n "${INSIDE:-}" ] || exec env INSIDE=1 unshare --mount "$0" "$@"
images=$(dirname "$(realpath "$0")") dir=$(mktemp -d) agents=
chmod 755 "$dir"
cp "$1" "$dir/muster"
cd "$dir"
export PATH="$dir:/usr/bin:/bin" MUSTER_SOCKET="$dir/cpu-01.sock" TZ=UTC

finish() {
	for name in orders-api cache; do muster delete service "$name"; done
	for name in ingest features report retrain; do muster workflow stop "$name" && muster workflow pause "$name"; done
	muster cancel --now 1-100000
	until [ "$(muster get nodes -o json | grep -c '"tasks": [1-9]')" = 0 ]; do sleep 1; done
	# shellcheck disable=SC2086 # a list of pids
	kill $agents
	wait
	rm -rf "$dir"
} >/dev/null 2>&1
trap 'set +e; finish' EXIT
trap 'exit 1' INT TERM

cp /etc/passwd passwd
uid=62000
for user in trainer analyst etl builder webops; do echo "$user:x:$((uid += 1)):65534::/tmp:/bin/sh" >>passwd; done
mount --bind passwd /etc/passwd

# node NAME ZONE RACK FLAG…
node() {
	name=$1 zone=$2 rack=$3
	shift 3
	muster agent --name "$name" --data-dir "$dir/$name" --socket "$dir/$name.sock" --listen 127.0.0.1:0 --http 127.0.0.1:0 \
		--enforce none --label "zone=$zone" --label "rack=$rack" "$@" 2>"$name.log" &
	agents="$agents $!"
	until muster --socket "$dir/$name.sock" get node "$name" >/dev/null 2>&1; do sleep 0.2; done
}
node cpu-01 east e1 --cpus 32 --mem 128G
token=$(muster token --worker)
for place in "02 east e1" "03 east e1" "04 east e2" "05 east e2" "06 east e2" "07 west w1" "08 west w1" "09 west w1"; do
	# shellcheck disable=SC2086 # three words
	node cpu-$place --cpus 32 --mem 128G --join "$token"
done
for place in "01 east e3" "02 east e3" "03 east e3" "04 west w2" "05 west w2" "06 west w2"; do
	# shellcheck disable=SC2086
	node gpu-$place --cpus 32 --mem 256G --resource gpus=8 --label model=h100 --join "$token"
done

at() { date -d "$1" +%FT%H:%M:00Z; }
# It works in bursts, and its memory grows.
cat >train <<'END'
#!/bin/sh
for epoch in $(seq 400); do
	timeout $((2 + epoch % 3)) awk -v n=$((400000 + epoch * 30000)) 'BEGIN { for (i = 0; i < n; i++) a[i] = i; system("sleep 9") }'
	echo "epoch $epoch: loss $(awk "BEGIN { printf \"%.4f\", 2.3 / sqrt($epoch) }")"
done
END
chmod 755 train
muster apply -f - >/dev/null 2>&1 <<END
{kind: Queue, name: research, weight: 3}
---
{kind: Queue, name: research/vision, weight: 2}
---
{kind: Queue, name: research/speech}
---
{kind: Queue, name: data, weight: 2, require: "!model"}
---
{kind: Queue, name: builds, require: "!model", capability: {gpus: 0}}
---
{kind: Queue, name: web, require: "!model", guarantee: {cpus: 16, mem: 32G}}
---
{kind: Reservation, name: debugging, start: $(at "-40 min"), duration: 3h, resources: {cpus: 4, mem: 16G}, count: 2, for: {queues: [research]}}
---
{kind: Reservation, name: month-end, start: $(at "+5 hours"), duration: 6h, resources: {cpus: 16, mem: 64G}, count: 6, for: {queues: [data]}}
---
{kind: Reservation, name: firmware, start: $(at "+14 hours"), duration: 2h, nodes: rack=w2, for: {users: [root]}}
---
{kind: Reservation, name: spare, resources: {cpus: 4, mem: 8G}, buffer: true}
---
{kind: Service, name: orders-api, user: webops, queue: web, replicas: 4, resources: {cpus: 4, mem: 8G}, spread: [{key: node, max: 1}], command: [sleep, 1d]}
---
{kind: Service, name: cache, user: webops, queue: web, replicas: 2, resources: {cpus: 2, mem: 24G}, command: [sleep, 1d]}
---
kind: Workflow
name: ingest
user: etl
schedule: {cron: "0 * * * *", start: $(at "-36 hours")}
steps:
  - {name: fetch-orders, queue: data, command: [sh, -c, 'sleep \$(shuf -i 0-2 -n 1).\$(shuf -i 0-9 -n 1)']}
  - {name: fetch-clicks, queue: data, command: [sleep, "1"]}
  - {name: validate, queue: data, needs: [fetch-orders], command: [sh, -c, 'case \$MUSTER_PLANNED_TIME in *T05:* | $(date -d "-2 hours" +%FT%H)*) exit 1; esac']}
  - {name: dedupe, queue: data, needs: [fetch-clicks], command: ["true"]}
  - {name: join, queue: data, needs: [validate, dedupe], command: [sh, -c, 'case \$MUSTER_PLANNED_TIME in $(date +%FT%H)*) sleep 3000; esac']}
  - {name: index, queue: data, needs: [join], command: ["true"]}
  - {name: publish, queue: data, needs: [index, validate], command: ["true"]}
---
{kind: Workflow, name: features, user: etl, schedule: {cron: "0 */3 * * *", start: $(at "-26 hours")}, overlap: allow, dependsOn: [{workflow: ingest}], steps: [{name: features, queue: data, command: [sleep, "2"]}]}
---
{kind: Workflow, name: report, user: analyst, schedule: {cron: "0 */2 * * *", start: $(at "-26 hours")}, overlap: allow, dependsOn: [{workflow: ingest}], steps: [{name: report, queue: data, command: [sleep, "1"]}]}
---
{kind: Workflow, name: retrain, user: etl, schedule: {cron: "0 */6 * * *", start: $(at "-26 hours")}, overlap: allow, dependsOn: [{workflow: features}], steps: [{name: fit, queue: data, command: [sleep, "3"]}]}
END

# job USER QUEUE NAME SCRIPT FLAG…
job() {
	user=$1 queue=$2 name=$3 script=$4
	shift 4
	muster submit --no-env --chdir /tmp --user "$user" --queue "$queue" --name "$name" "$@" -- sh -c "$script" >/dev/null
}
long='exec sleep 3000' gpu='--require=model'
job trainer research/vision vit-pretrain "$long" --tasks 2 --cpus 24 --mem 180G --gpus 8 --time 7m
job etl data reindex-archive "$long" --array 1-9 --cpus 12 --mem 48G --time 40m
job trainer research/vision prepare-shards 'sleep 70' --array 1-4 --cpus 8 --mem 16G --time 5m
job analyst research/speech asr-finetune "$long" --tasks 3 --cpus 8 --mem 64G --gpus 4 --time 30m
sleep 25
job trainer research/vision resnet-finetune "$dir/train" --cpus 2 --mem 256M --gpus 1 --time 10m
job builder builds kernel-build "$long" --array 1-7 --cpus 8 --mem 12G --time 20m
job analyst data cohort-query 'sleep 50' --cpus 6 --mem 40G --time 10m
sleep 30
job trainer research/vision augment-test 'sleep 55; echo "no such file: shards/0412.tar" >&2; exit 1' --cpus 4 --mem 8G "$gpu" --time 5m
job analyst research/speech vocoder-eval "$long" --array 1-3 --cpus 4 --mem 24G --gpus 2 --time 25m
sleep 35
job trainer research/vision lr-sweep "$long" --array 1-5 --cpus 4 --mem 24G --gpus 1 --time 6m
sleep 30
job trainer research/vision vit-ablation "$long" --tasks 2 --cpus 24 --mem 180G --gpus 8 --time 2m --priority 20
job trainer research/vision export-onnx 'sleep 60' --cpus 2 --mem 8G --time 1m --begin "$(at '+5 min')"
job builder builds release-tests "$long" --array 1-12%4 --cpus 4 --mem 8G --time 15m
job analyst research/speech asr-large "$long" --tasks 2 --cpus 16 --mem 128G --gpus 8 --time 2h
muster node drain cpu-05 --reason "replacing a fan" >/dev/null 2>&1
sleep 60

link=$(setpriv --reuid trainer --regid 65534 --clear-groups muster dashboard 2>/dev/null)
if [ "${2:-}" = stay ]; then
	echo "$link"
	wait
fi
# picture FILE FRAGMENT HEIGHT
picture() {
	chromium --headless --no-sandbox --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync \
		--user-data-dir="$dir/browser" --hide-scrollbars --window-size="1280,$3" --virtual-time-budget=1500 --screenshot="$images/$1" "$link#/$2" 2>/dev/null
}
picture overview.png overview 880
picture workflow.png 'workflow?workflow=ingest' 770
