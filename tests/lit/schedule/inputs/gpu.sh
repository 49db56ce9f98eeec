# shellcheck shell=bash
# `every FILE KERNEL NAMES ARGUMENTS…` runs each variant of a GPU schedule under Oclgrind, which
# sees races and stray accesses where a CPU driver gives the right answer by luck. NAMES are the
# variants that must have run, in order.
every() {
    oclgrind --data-races quern run "$1" --kernel "$2" --device 0 --profile "${PROFILE:-gpu}" \
        --variant all --any-size --verify --max-entries 0 "${@:4}" 2>&1 >/dev/null |
        sed '/^skipped variant/d; s/^ran variant //' | paste -sd ' ' | diff <(echo "$3") -
}
