# shellcheck shell=bash disable=SC2034
# What the scripts share. Source it.

# The tests' tools live outside the tree, so that clones share them and `cargo clean` keeps them.
cache=${XDG_CACHE_HOME:-$HOME/.cache}
venv=$cache/quern-venv
pocl=$cache/quern-pocl-7.1
rusticl=$cache/quern-rusticl
ocloc=$cache/quern-ocloc
ptxas=$cache/quern-ptxas
cross_rust=$cache/quern-cross-rust
arm_pocl=$cache/quern-arm-pocl
smollm2=$cache/quern-smollm2

# Cargo, for other systems, without LLVM. That Rust has `if let` guards only behind a gate.
cross_cargo() {
    RUSTC=$cross_rust/bin/rustc RUSTC_BOOTSTRAP=1 \
        RUSTFLAGS='-Dwarnings -Zcrate-attr=feature(if_let_guard)' \
        cargo "$@" --locked --ignore-rust-version --no-default-features \
        --target-dir "${CARGO_TARGET_DIR:-target}/cross"
}

say() {
    echo "==> $*" >&2
}

fail() {
    echo "error: $*" >&2
    exit 1
}

# Fetches from the Hugging Face model $1 whichever of the files $3… the folder $2 lacks.
download() {
    local client=$cache/quern-hugging-face file
    for file in "${@:3}"; do
        [[ -e $2/$file ]] && continue
        if [[ ! -e $client/bin/hf ]]; then
            say "Installing Hugging Face's client in $client"
            PATH=/usr/bin:$PATH python3 -m venv "$client"
            "$client/bin/pip" install --quiet --disable-pip-version-check huggingface_hub==2.8.0
        fi
        say "Downloading $file of $1 to $2"
        "$client/bin/hf" download --quiet "$1" "$file" --local-dir "$2" >&2
    done
}
