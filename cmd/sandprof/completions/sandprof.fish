# fish completion for sandprof and sandprof-agent, which answer from their own flags.
function __sandprof_complete
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    set -l program (string replace -r '^~/' $HOME/ -- $words[1])
    command -q $program; or return
    set -l answer ($program --complete $words[2..] "$current" 2>/dev/null)
    set -l flag (string match -r -- '^-[^=]*=' "$current")
    set -l value (string replace -r -- '^-[^=]*=' '' "$current")
    set -l found $answer[2..]
    switch "$answer[1]"
        case 'files*'
            set -a found (__fish_complete_path "$value" | string split -f1 \t)
        case 'folders*'
            set -a found (__fish_complete_directories "$value" | string split -f1 \t)
        case programs
            set -a found (complete -C "$value")
    end
    string join \n -- "$flag"$found
end

for program in sandprof sandprof-agent
    complete -c $program -e
    complete -c $program -f -a '(__sandprof_complete)'
end
