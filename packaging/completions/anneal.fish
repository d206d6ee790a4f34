# The words come from --help, so they are always this version's.
function __anneal_words
    set -l words (commandline -opc)
    set -l depth 2
    test "$words[2]" = mil; and set depth 3
    if test (count $words) -lt $depth
        $words --help 2>/dev/null | string replace -rf '^  ([a-z]+) +' '$1\t'
    else if string match -q -- '-*' (commandline -ct)
        $words[1..$depth] --help 2>/dev/null | string replace -rf '^  (--[a-z-]+)( \S+)? *' '$1\t'
    else
        __fish_complete_path (commandline -ct)
    end
end
complete -c anneal -f -a '(__anneal_words)'
