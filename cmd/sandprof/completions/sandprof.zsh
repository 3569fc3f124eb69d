#compdef sandprof sandprof-agent
# zsh completion for sandprof and sandprof-agent, which answer from their own flags.
_sandprof() {
	local program=${(Q)words[1]} found=1
	local -a answer offer listed
	answer=("${(@f)$(${program/#\~\//$HOME/} --complete "${(@Q)words[2,CURRENT-1]}" "${(Q)PREFIX}" 2>/dev/null)}")
	offer=(${(ps:\t:)answer[1]})
	listed=("${(@)${(@)answer[2,-1]//:/\\:}/$'\t'/:}")
	compset -P 1 '-*='
	(($#listed)) && _describe "${offer[2]:-word}" listed && found=0
	case $offer[1] in
	files) _files && found=0 ;;
	folders) _files -/ && found=0 ;;
	programs) _command_names -e && found=0 ;;
	*) (($#listed || $#offer < 2)) || _message -e values $offer[2] ;;
	esac
	return found
}
# This file is either loaded from fpath, as the function itself, or sourced.
if [[ $zsh_eval_context[-1] == loadautofunc ]]; then
	_sandprof "$@"
else
	compdef _sandprof sandprof sandprof-agent
fi
