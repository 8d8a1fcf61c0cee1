# Read by every bash (through BASH_ENV) and by the replay's zsh.
command_not_found_handle() { /opt/replaybox/standins/standin "$@"; }
command_not_found_handler() { /opt/replaybox/standins/standin "$@"; }
source() {
    if [ -e "$1" ]; then builtin . "$@"; else /opt/replaybox/standins/standin source "$@"; fi
}
