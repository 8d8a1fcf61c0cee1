# Read by every bash (through BASH_ENV) and every zsh (through ZDOTDIR).
command_not_found_handle() { /opt/replaybox/standins/standin "$@"; }
command_not_found_handler() { /opt/replaybox/standins/standin "$@"; }
source() {
    if [ -e "$1" ]; then builtin . "$@"; else /opt/replaybox/standins/standin source "$@"; fi
}
# A command may put the real one first on PATH.
sleep() { /opt/replaybox/standins/bin/sleep "$@"; }

# Nothing that a loop waits for arrives here, so each `while` and `until` asks before a turn whether
# to give up. Aliases reach subshells, functions and jobs, which a trap would not.
replaybox_turn() { # LINE ARGUMENT-COUNT
    replaybox_status=$?
    local pid rest sleeps=0 slept=0 loop=replaybox_loop_$1
    if [ -d /run/replaybox/slept ]; then
        IFS=' ' read -r pid rest </proc/self/stat
        [ ! -s "/run/replaybox/slept/$pid" ] ||
            IFS=' ' read -r sleeps slept <"/run/replaybox/slept/$pid"
    fi
    # The original cannot have slept for longer than it took. The first turns are free, since a
    # background job outlives its command.
    if ((sleeps > ${replaybox_sleeps:-0})); then
        replaybox_sleeps=$sleeps
        eval "${loop}_naps=\$((\${${loop}_naps:-0} + 1)); rest=\$${loop}_naps"
        ((rest < 20 || slept <= ${REPLAYBOX_TOOK_MS:-0})) || { replaybox_give_up "$loop"; return; }
    fi
    eval "${loop}_turns=\$((\${${loop}_turns:-0} + 1)); rest=\$${loop}_turns"
    # Looking costs processes, so it is done ever more rarely, and not for a loop that reads input.
    ((rest >= 32 && (rest & (rest - 1)) == 0)) && [ /dev/stdin -ef /dev/null ] || return 0
    set | /opt/replaybox/standins/loop-is-idle "$$.$1" "$rest" "$2" "$slept" || return 0
    replaybox_give_up "$loop"
}
replaybox_give_up() {
    unset "${1}_naps" "${1}_turns"
    local file=${BASH_SOURCE[2]:-${ZSH_SCRIPT:-}}
    local text=${replaybox_command:-${BASH_EXECUTION_STRING:-${ZSH_EXECUTION_STRING:-}}}
    [ ! -f "$file" ] || text=$(<"$file")
    /opt/replaybox/standins/end-loop "${text:0:30000}" || exit
    return 1
}
replaybox_restore_status() { return "$replaybox_status"; }
[ -z "${BASH_VERSION:-}" ] || shopt -s expand_aliases
alias while='while replaybox_turn $LINENO $# || break; replaybox_restore_status;'
alias until='until replaybox_turn $LINENO $# || break; replaybox_restore_status;'
