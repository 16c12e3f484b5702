#!/usr/bin/env bash
# Trains a network in a private daemon, while a second process maps the weights and scores them.
set -euo pipefail

usage() {
    echo "usage: ./dev demo [--data DIR] [--steps N]"
    exit "$1"
}

build=${1:?the first argument is the build folder}
shift
data=() steps=()
expect=78 # percent; known only for the default data and number of steps
while (($#)); do
    case $1 in
    --*=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" && continue ;;
    --data) data=("${@:1:2}") ;;
    --steps) steps=("${@:1:2}") ;;
    -h | --help) usage 0 ;;
    *) usage 2 >&2 ;;
    esac
    expect=0
    shift 2 || usage 2 >&2
done

folder=$(mktemp -d /tmp/tensord-demo-XXXXXX)
export TENSORD_ADDRESS=$folder/socket

clean_up() {
    local job
    for job in $(jobs -pr); do
        kill "$job" 2>/dev/null || true
    done
    wait
    rm -rf "$folder"
}
trap clean_up EXIT
trap 'exit 130' INT
trap 'exit 143' TERM HUP

# Runs a program in the background. It ends with this script, even if the script is killed.
start() {
    setpriv --pdeathsig TERM "$@" &
}

tensorctl() {
    "$build/client/cli/tensorctl" "$@"
}

# await COMMAND... repeats a command until it succeeds, for up to a minute.
await() {
    local deadline=$((SECONDS + 60))
    until "$@" >/dev/null 2>&1; do
        ((SECONDS < deadline)) || return 1
        sleep 0.1
    done
}

has_ended() { ! kill -0 "$1"; }
is_listening() { tensorctl stats || has_ended "$daemon"; }
is_under_way() { [[ $(tensorctl ls) == *"MAPPED BY"* ]] || has_ended "$trainer" || has_ended "$watcher"; }
is_idle() { tensorctl stats | awk '$1 == "sessions" && $2 > 1 || $1 == "pins" && $2 > 0 { exit 1 }'; }

daemon_failed() {
    echo "demo: the daemon failed. Its log:" >&2
    cat "$folder/log" >&2
    exit 1
}

show_residents() {
    local listing clear_line=
    listing=$(tensorctl ls)
    [[ ! -t 1 ]] || clear_line=$'\e[K' # of the trainer's bar
    # cat writes it all at once, so the bar is not redrawn between two lines.
    cat <<<"$clear_line"$'\n'"\$ tensorctl ls    # $1"$'\n'"$listing"$'\n'
}

start "$build/daemon/tensord" --socket "$TENSORD_ADDRESS" 2>"$folder/log"
daemon=$!
{ await is_listening && tensorctl stats >/dev/null; } || daemon_failed

start "$build/docs/examples/mnist/train" "${data[@]}" "${steps[@]}"
trainer=$!
start "$build/docs/examples/mnist/watch" "${data[@]}" --after 0 --expect "$expect"
watcher=$!

await is_under_way || true
if has_ended "$watcher" 2>/dev/null; then
    wait "$watcher" # if it failed, there is no point in training on
fi
if ! has_ended "$trainer" 2>/dev/null; then
    show_residents "during the training"
fi
wait "$trainer"
wait "$watcher"

await is_idle
show_residents "both have exited, and only what has a name is left"

tensorctl stop
wait "$daemon" || daemon_failed
