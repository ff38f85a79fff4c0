# The scripts of one run of the agent meet in a folder. The agent is this shell's parent,
# and in a restarted container it has the same process id with another start time.
meeting="${CODER_SCRIPT_DATA_DIR:-/tmp}/../order-$build-$PPID-$(cut -d' ' -f22 "/proc/$PPID/stat" 2>/dev/null)"
mkdir -p "$meeting" || exit
echo $$ >"$meeting/$self.pid"
outcome=failed timer=
trap '[ -z "$timer" ] || kill "$timer" 2>/dev/null; : >"$meeting/$self.$outcome"' EXIT
trap 'exit 1' HUP INT TERM

# await ID NAME REQUIREMENT waits for another script. One that was killed leaves no outcome.
await() {
	[ -e "$meeting/$1.succeeded" ] || echo "Waiting for $2"
	until [ -e "$meeting/$1.succeeded" ] || [ -e "$meeting/$1.failed" ]; do
		if [ -s "$meeting/$1.pid" ] && ! kill -0 "$(cat "$meeting/$1.pid")" 2>/dev/null; then break; fi
		sleep 0.2 2>/dev/null || sleep 1
	done
	if [ "$3" = success ] && [ ! -e "$meeting/$1.succeeded" ]; then
		echo "Skipped, since $2 did not succeed."
		exit 0
	fi
}

# limit SECONDS ends this script as the agent does at a timeout: with SIGHUP to its process group.
limit() {
	(sleep "$1" && : >"$meeting/$self.late" && kill -HUP 0) >/dev/null 2>&1 &
	timer=$!
	trap '[ ! -e "$meeting/$self.late" ] || echo "The script has timed out."; exit 1' HUP
}

run() {
	"$@" || exit
	outcome=succeeded
}
