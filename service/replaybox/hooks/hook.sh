#!/bin/sh
# What every hook of Claude Code runs, with the event's JSON as input:
#
#     sh hook.sh EVENT                from the plugin, which finds `replaybox` on PATH
#     sh hook.sh EVENT PROGRAM...     from settings.json, as `archive install` wrote it
#
# The events are SessionStart, UserPromptSubmit, PreToolUse (for Bash), PostToolUse,
# PostToolUseFailure, Stop, PreCompact and SessionEnd. Python takes longer to start than an ordinary
# call may wait, so it runs in the background unless it may have something to say.
# The status is always 0: a 2 would block the user's work.

event=$1
shift

# A relative folder on PATH is in the project, whose programs are never run.
rest=$PATH: PATH=
while [ -n "$rest" ]; do
    case $rest in /*) PATH=$PATH${rest%%:*}: ;; esac
    rest=${rest#*:}
done
PATH=$PATH/usr/bin:/bin

if [ $# -eq 0 ]; then
    # Installed hooks know the user's choices, so the plugin leaves the work to them.
    if grep -qs 'replaybox/hooks/hook\.sh' "${CLAUDE_CONFIG_DIR:-$HOME/.claude}/settings.json"; then
        cat >/dev/null
        exit 0
    fi
    set -- replaybox hook-event
fi

# Passes the input on, unless its command is known to destroy nothing.
unless_ordinary='
    function without_messages(text,    at, rest, end) {
        while ((at = index(text, "\"$(cat <<\047EOF\047\n"))) {
            rest = substr(text, at + 14)
            if (!(end = index(rest, "\nEOF\n"))) return "("
            rest = substr(rest, end + 5)
            if (!sub(/^[ \n]*\)"/, "", rest)) return "("
            text = substr(text, 1, at - 1) "\"message\"" rest
        }
        return text
    }
    function unquoted(text,    done, mark, end, inner) {
        while (match(text, /["\047]/)) {
            mark = substr(text, RSTART, 1)
            done = done substr(text, 1, RSTART - 1)
            text = substr(text, RSTART + 1)
            if (!(end = index(text, mark))) return "("
            inner = substr(text, 1, end - 1)
            if (done ~ /\$$/ || (mark == "\"" && inner ~ /`|\$[({[]|\001$/)) return "("
            gsub(/[^-A-Za-z0-9$=.,:+]/, "_", inner)
            done = done inner
            text = substr(text, end + 1)
        }
        return done text
    }
    function harmless(call) {
        if (call ~ /^(ls|cat|head|tail|wc|grep|egrep|echo|printf|pwd|cd|which|stat|du|df|diff|cmp|cut|tr|nl|jq|date|sleep|true|test|ps|basename|dirname|realpath|mkdir|touch) /) return 1
        if (call ~ /\$/) return 0
        if (call ~ /^rg /) return call !~ / --pre/
        if (call ~ /^find /) return call !~ / -(delete|exec|ok|fprint|fls)/
        if (call ~ /^(sort|uniq|tree)( -[nrhucda0-9kL]+| [0-9]+)* $/) return 1
        if (call ~ /^sed -n [0-9,]+p( [^- ][^ ]*)* $/) return 1
        if (call ~ /^git (status|diff|log|show|blame|rev-parse|ls-files|add|commit) /) return call !~ / --(out|am)/
        if (call ~ /^git (branch( -[arv]+| --show-current)*|remote( -v)?|stash list) $/) return 1
        if (call ~ /^(cargo (build|check|test|clippy)|go (build|test|vet)|ruff check|mypy|(npx )?tsc) /) return call !~ / --fix| -o /
        if (call ~ /^((uv run |python3? -m )?pytest|(npm|pnpm|yarn|bun) (run )?test) /) return call !~ / --basetemp/
        return call == " "
    }
    function ordinary(json,    text, left, calls, call) {
        if (length(json) > 30000) return 0
        gsub(/\\\\/, "\001", json)
        gsub(/\\"/, "\002", json)
        if (gsub(/"command" *: *"/, "\003", json) != 1) return 0
        text = substr(json, index(json, "\003") + 1)
        text = substr(text, 1, index(text, "\"") - 1)
        gsub(/\\n/, "\n", text)
        gsub(/\002/, "\"", text)
        if (text ~ /\\([^u]|u00[0-7])/) return 0
        text = unquoted(without_messages(text)) "\n"
        gsub(/[;&|\n]/, " & ", text)
        gsub(/[12]?> & [12] |[12]?> *\/dev\/null /, " ", text)
        if (text ~ /[<>(){}`#\001]/) return 0
        for (left = split(text, calls, /[;&|\n]/); left; left--) {
            call = calls[left]
            gsub(/ +/, " ", call)
            sub(/^ /, "", call)
            sub(/ ?$/, " ", call)
            if (!harmless(call)) return 0
        }
        return 1
    }
    { whole = whole $0 }
    END { if (!ordinary(whole)) print whole }'

# Python's own failure, as when it was uninstalled, must not pass in silence or stop the call.
answer() {
    printf '%s\n' "$input" | "$@" "$event" 2>/dev/null ||
        echo '{"systemMessage": "replaybox cannot run, so nothing is being recorded. Install it, and run `replaybox doctor`."}'
}

case $event in
PreToolUse)
    input=$(LC_ALL=C exec awk "$unless_ordinary" 2>/dev/null) || input=$(cat)
    [ -z "$input" ] || answer "$@"
    ;;
SessionStart)
    input=$(cat)
    answer "$@"
    ;;
*)
    input=$(cat)
    exec >/dev/null 2>&1
    trap '' HUP
    (printf '%s\n' "$input" | "$@" "$event") &
    ;;
esac
exit 0
