# Completion for bellglass in bash.
# shellcheck shell=bash

_bellglass() {
	local word typed=${COMP_WORDS[COMP_CWORD]}

	COMPREPLY=()
	while IFS= read -r word; do
		case $word in
		:files) compopt -o default 2>/dev/null ;;
		:programs) [ -z "$typed" ] || mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -c -- "$typed") ;;
		*) COMPREPLY+=("$word") ;;
		esac
	done < <("$1" complete -- "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}

complete -F _bellglass bellglass
