_outboard() {
  local IFS=$'\n'
  COMPREPLY=($(outboard completion -- "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null))
}
complete -o default -F _outboard outboard
