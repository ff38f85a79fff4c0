# The first process of an instance's namespaces, in the instance's folder. It moves into the
# instance's cgroups, which the cgroup namespace then shows as the roots.
set -eu
while read -r cgroup; do
	mkdir "$cgroup"
	case $cgroup in
	/sys/fs/cgroup/cpuset/*)
		# With cgroup v1, a new cpuset is empty and admits no process.
		cat "$cgroup/../cpuset.cpus" >"$cgroup/cpuset.cpus"
		cat "$cgroup/../cpuset.mems" >"$cgroup/cpuset.mems"
		;;
	esac
	# By default, the whole cluster would get as much time as one compiler beside it.
	[ ! -e "$cgroup/cpu.shares" ] || echo 8192 >"$cgroup/cpu.shares"
	echo $$ >"$cgroup/cgroup.procs"
done <cgroups
exec unshare --cgroup sh config/machine.sh "$@"
