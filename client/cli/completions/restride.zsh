#compdef restride
# Completes restride's subcommands, flags and their values, or else file names.
_restride() {
  local -a found
  found=(${(f)"$(${~words[1]} __complete "${(@)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)"})
  compadd -a found || { compset -P '--*='; _files }
}
# From fpath, this file is the function's body; otherwise it was sourced.
if [[ $funcstack[1] == _restride ]]; then _restride "$@"; else compdef _restride restride; fi
