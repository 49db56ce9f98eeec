# shellcheck shell=bash disable=SC2034
# What the scripts share. Source it.

# The tests' tools live outside the tree, so that clones share them and `cargo clean` keeps them.
cache=${XDG_CACHE_HOME:-$HOME/.cache}
venv=$cache/quern-venv
pocl=$cache/quern-pocl-7.1
rusticl=$cache/quern-rusticl
ocloc=$cache/quern-ocloc
ptxas=$cache/quern-ptxas

say() {
    echo "==> $*" >&2
}

fail() {
    echo "error: $*" >&2
    exit 1
}
