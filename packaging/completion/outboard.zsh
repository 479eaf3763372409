#compdef outboard
_outboard() {
  local -a found
  found=(${(f)"$(outboard completion -- "${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if (($#found)); then compadd -a found; else _files; fi
}
# The file is either loaded as the function itself, or sourced.
if [[ $funcstack[1] == _outboard ]]; then _outboard; else compdef _outboard outboard; fi
