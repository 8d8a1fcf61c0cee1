# Prepares the shell that runs one logged command.
#
#   REPLAYBOX_STUBS   missing programs to put on PATH
#   REPLAYBOX_SOFT    programs whose failure a stand-in covers
exec 9>&1
replaybox_link() {
    [ -d "/run/replaybox/$2" ] || /bin/mkdir "/run/replaybox/$2"
    [ -e "/run/replaybox/$2/$3" ] || /bin/ln -s "/opt/replaybox/standins/$1" "/run/replaybox/$2/$3"
}
[ ! -d /run/replaybox/slept ] || /bin/rm -rf /run/replaybox/slept
replaybox_link handlers.sh zsh .zshenv
export ZDOTDIR=/run/replaybox/zsh
# The commonest calls go straight to git, which saves a process each.
if [ -z "$REPLAYBOX_IDS$REPLAYBOX_LENIENT$REPLAYBOX_FAIL" ]; then
    git() {
        case $1 in add | commit | status) /usr/bin/git "$@" ;; *) command git "$@" ;; esac
    }
fi
eval "for replaybox_name in $REPLAYBOX_STUBS; do replaybox_link stub stubs \$replaybox_name; done"
if [ -n "$REPLAYBOX_SOFT" ]; then
    /bin/rm -rf /run/replaybox/soft
    eval "for replaybox_name in $REPLAYBOX_SOFT; do replaybox_link soften soft \$replaybox_name; done"
    PATH=/run/replaybox/soft:$PATH
fi
