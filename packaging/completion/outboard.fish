function __outboard_complete
    set -l begun (commandline -ct)
    outboard completion -- (commandline -opc)[2..] "$begun" 2>/dev/null
end
complete -c outboard -a '(__outboard_complete)'
