# Completion for tensorctl, which works out the candidates itself.
function __tensorctl_complete
    set -l program (commandline -opc)[1]
    set -l reply ($program complete -- fish (commandline -pc | string collect) 2>/dev/null)
    if test "$reply[1]" = files
        __fish_complete_path (commandline -ct | string replace -r -- '^--[^=]*=' '')
    else
        string join \n -- $reply[2..]
    end
end
complete -c tensorctl -f -a '(__tensorctl_complete)'
