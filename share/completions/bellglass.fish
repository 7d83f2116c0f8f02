# Completion for bellglass in fish.

function __bellglass_complete
    set -l before (commandline -opc)
    set -l typed (commandline -ct)
    for word in ($before[1] complete -- $before[2..] "$typed" 2>/dev/null)
        switch $word
            case :files
                __fish_complete_path "$typed"
            case :programs
                test -n "$typed"; and __fish_complete_command
            case '*'
                printf '%s\n' $word
        end
    end
end

complete -c bellglass -f -a '(__bellglass_complete)'
