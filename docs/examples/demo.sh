#!/bin/sh
# Three nodes on loopback compress and checksum a source tree, while the leader is killed.
# usage: demo.sh MUSTER [TREE]      TREE is the Go toolchain's source by default
set -eu

muster=$(realpath "$1")
tree=$(realpath "${2:-$(go env GOROOT)/src}")
parts=24
dir=$(mktemp -d)
cd "$dir"

say() { printf '\n== %s\n' "$*"; }
on() { socket=$dir/$1.sock && shift && "$muster" --socket "$socket" "$@"; }
show() { printf '[%s] $ muster %s\n' "$1" "$(shift && echo "$*")" && on "$@"; }

# await COMMAND...: tries until it succeeds, for up to two minutes.
await() {
	tries=0
	until "$@" >/dev/null 2>&1; do
		tries=$((tries + 1))
		[ "$tries" -lt 2400 ] || { echo "demo: gave up waiting for: $*" >&2 && tail ./*.log >&2 && exit 1; }
		sleep 0.05
	done
}

# start NAME [FLAG...]: each node offers one CPU, a different one where the host has enough.
start() {
	name=$1 && shift
	before=$(((${name#n} - 1) % $(nproc)))
	[ "$before" -eq 0 ] || set -- "$@" --reserved-cpus "0-$((before - 1))"
	"$muster" agent --name "$name" --data-dir "$dir/$name" --socket "$dir/$name.sock" \
		--listen 127.0.0.1:0 --cpus 1 "$@" 2>>"$name.log" &
	echo $! >"$name.pid"
	await on "$name" get node "$name"
}

clean_up() {
	trap '' INT TERM
	[ -n "${whole:-}" ] || for name in n1 n2 n3; do
		on "$name" cancel --now 1-2 && on "$name" wait --timeout 10s 1 && break
	done >/dev/null 2>&1 || true
	# An agent that stops with no task running takes its keeper and its cgroups along.
	for file in ./*.pid; do kill "$(cat "$file")" 2>/dev/null || true; done
	wait
	cd / && rm -rf "$dir"
}
trap clean_up EXIT
trap 'exit 130' INT TERM

voters() { [ "$(on n1 get nodes | grep -cE ' (leader|voter) ')" -eq 3 ]; }
leader() { on "$1" get nodes | awk '$3 == "leader" { print $1 }'; }
halfway() { [ "$(find out -maxdepth 1 -name '*.sums' | wc -l)" -ge $((parts / 2)) ]; }

say "Three agents form a pool"
start n1
token=$(on n1 token 2>/dev/null)
start n2 --join "$token"
start n3 --join "$token"
await voters
show n3 get nodes
sed -n 's/.*level=WARN msg=/warning: /p' n1.log

mkdir out
(cd "$tree" && find . -type f | LC_ALL=C sort) >files
cat >compress.sh <<'SCRIPT'
#!/bin/sh
# Packs every Nth file, then checksums what comes back out of the archive.
set -eu
part=$PWD/out/$MUSTER_TASK_INDEX
echo "$MUSTER_TASK_INDEX" >>runs
awk "NR % $MUSTER_TASK_COUNT == $MUSTER_TASK_INDEX - 1" files >"$part.list"
tar -C "$1" -cf - -T "$part.list" | gzip -9 >"$part.tar.gz"
mkdir "$part" && cd "$part"
tar -xzf "$part.tar.gz"
xargs -rd '\n' sha256sum <"$part.list" >"$part.tmp"
mv "$part.tmp" "$part.sums"
SCRIPT
cat >merge.sh <<'SCRIPT'
#!/bin/sh
LC_ALL=C sort -k2 out/*.sums >SHA256SUMS
echo "$(wc -l <SHA256SUMS) files in $(du -ch out/*.tar.gz | tail -n 1 | cut -f1) of archives, merged on $MUSTER_NODE"
SCRIPT

say "An array compresses and checksums $tree; a second job waits to merge the results"
show n2 submit --array "1-$parts" --mem 128M compress.sh "$tree"
show n3 submit --after 1 merge.sh
show n1 why 2
await halfway
show n1 get jobs --all

old=$(leader n1)
other=$([ "$old" = n1 ] && echo n2 || echo n1)
say "Halfway: kill -9 of the agent on the leader, $old"
kill -9 "$(cat "$old.pid")"
wait "$(cat "$old.pid")" 2>/dev/null || true
show "$other" get nodes
echo "The new leader is $(leader "$other")."

say "The agent on $old restarts, and takes over what its keeper kept"
start "$old"
show "$old" wait 2
show "$old" get nodes
show "$old" get jobs --all
show "$old" logs 2

say "Checking the result against the tree itself"
[ "$(wc -l <SHA256SUMS)" -eq "$(wc -l <files)" ] || { echo "demo: files are missing from the result" >&2 && exit 1; }
[ "$(sort -n runs)" = "$(seq "$parts")" ] || { echo "demo: a task did not run exactly once" >&2 && exit 1; }
(cd "$tree" && sha256sum --quiet -c "$dir/SHA256SUMS")
whole=yes
echo "The result is whole: all $(wc -l <files) checksums match, and each of the $parts tasks ran once."
