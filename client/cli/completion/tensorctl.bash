# Completion for tensorctl, which works out the candidates itself.
_tensorctl() {
    local reply
    mapfile -t reply < <("${1/#\~/$HOME}" complete -- bash "${COMP_LINE:0:COMP_POINT}" "$2" 2>/dev/null)
    COMPREPLY=("${reply[@]:1}")
    if [[ ${reply[0]-} == files ]]; then
        compopt -o default
    fi
}
complete -F _tensorctl tensorctl
