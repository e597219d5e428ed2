# Completes restride's subcommands, flags and their values, or else file names.
function __restride_complete
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    $words[1] __complete $words[2..] "$current" 2>/dev/null | string match -e ''
end
complete -c restride -f -n '__restride_complete >/dev/null' -a '(__restride_complete)'
