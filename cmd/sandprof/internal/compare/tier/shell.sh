# The first process of an instance. Arguments: a token, a folder or '', and the workload.
# It answers each line of input with a line that starts with the token.
sp_token=$1 sp_files=${2:-${TMPDIR:-/tmp}}/sandprof-$1
[ -z "$2" ] || cd "$2" || exit
shift 2

sp_say() { printf '\n%s:%s\n' "$sp_token" "$1"; }

# Writes, reads and deletes 100 small files and one of 8 MiB.
sp_probe() {
	mkdir "$sp_files" && cd "$sp_files" || return
	n=0
	while [ $n -lt 100 ]; do echo $n >$n || return; n=$((n + 1)); done
	for n in *; do read -r _ <"$n" || return; done
	dd if=/dev/zero of=large bs=65536 count=128 && dd if=large of=/dev/null bs=65536 && cd .. && rm -r "$sp_files"
}

sp_say 0
while read -r sp_step; do
	case $sp_step in
	run*) (exec "$@") </dev/null ;;
	midway*) # The next line is answered, with -1, while the workload runs.
		{ { read -r _ <&9 && sp_say -1; } & } 9<&0
		(exec "$@") </dev/null
		;;
	files*) (sp_probe) </dev/null ;;
	esac
	sp_say $?
done
