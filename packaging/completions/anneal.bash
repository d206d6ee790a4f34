# shellcheck shell=bash
# The words come from --help, so they are always this version's. Anything else is completed as a file.
_anneal() {
    local word=${COMP_WORDS[COMP_CWORD]} depth=1 pattern='s/^  \(--[a-z-]*\).*/\1/p'
    if [ "${COMP_WORDS[1]}" = mil ] && [ "$COMP_CWORD" -gt 1 ]; then depth=2; fi
    if [ "$COMP_CWORD" -le $depth ]; then
        depth=$((depth - 1))
        pattern='s/^  \([a-z-][a-z-]*\)  .*/\1/p'
    elif [[ $word != -* ]]; then
        return
    fi
    local IFS=$'\n'
    # shellcheck disable=SC2207  # macOS's bash has no mapfile
    COMPREPLY=($(compgen -W "$("$1" "${COMP_WORDS[@]:1:depth}" --help 2>/dev/null | sed -n "$pattern")" -- "$word"))
}
complete -o default -F _anneal anneal
