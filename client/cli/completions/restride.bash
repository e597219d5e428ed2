# shellcheck shell=bash
# Completes restride's subcommands, flags and their values, or else file names.
_restride() {
  # COMP_WORDS would split HOST:PORT and --flag=value.
  local line=${COMP_LINE:0:COMP_POINT} words
  read -ra words <<<"$line"
  [[ $line == *[[:space:]] ]] && words+=("")
  mapfile -t COMPREPLY < <("${1/#\~/$HOME}" __complete "${words[@]:1}" 2>/dev/null)
  # Bash replaces only what follows such a sign.
  local kept=${words[-1]%"$2"}
  COMPREPLY=("${COMPREPLY[@]#"$kept"}")
}
complete -o default -o bashdefault -F _restride restride
