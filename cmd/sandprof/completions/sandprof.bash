# bash completion for sandprof and sandprof-agent, which answer from their own flags.
_sandprof() {
	local line=${COMP_LINE:0:COMP_POINT} words offer word rest
	# COMP_WORDS is split at = and : too.
	# shellcheck disable=SC2162 # a backslash escapes a space here as it does on the line
	read -a words <<<"$line"
	[[ $line == *[^\\][[:space:]] ]] && words+=('')
	COMPREPLY=()
	{
		read -r offer rest
		while read -r word rest; do
			[[ $word == "$2"* ]] && COMPREPLY+=("$word")
		done
	} < <("${1/#\~\//$HOME/}" --complete "${words[@]:1}" 2>/dev/null)
	case $offer in
	files) compopt -o default ;;
	folders) compopt -o dirnames ;;
	programs)
		compopt -o filenames
		mapfile -t COMPREPLY < <(compgen -c -- "$2")
		;;
	esac
}
complete -F _sandprof sandprof sandprof-agent
