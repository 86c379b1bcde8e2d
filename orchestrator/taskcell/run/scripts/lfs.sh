# Git's filter for LFS files in a guest, whose image need not have git-lfs. It never uses the network.
set -eu

sent=/home/agent/.taskcell/parts/git/lfs
own=${GIT_DIR:-.git}/lfs
version='version https://git-lfs.github.com/spec/v1'

locate() {
    rest=${oid#??}
    place=objects/${oid%"$rest"}/${rest%"${rest#??}"}/$oid
}

read_pointer() {
    read -r first && read -r _ oid && [ "$first" = "$version" ] && oid=${oid#sha256:} && locate
}

keep_input() {
    draft=$(mktemp 2>/dev/null || mktemp -p /dev/shm)  # in read-only mode, /tmp is too
    trap 'rm -f "$draft"' EXIT
    cat >"$draft"
    size=$(wc -c <"$draft")
}

is_pointer() {
    [ "$size" -lt 1024 ] && read_pointer <"$draft"
}

# For pointers whose content the host has sent. It starts no process, and a checkout has thousands.
fill() {
    read_pointer
    exec cat "$sent/$place"
}

smudge() {
    keep_input
    if is_pointer; then
        for store in "$sent" "$own"; do
            [ ! -f "$store/$place" ] || { cat "$store/$place"; return; }
        done
    fi
    cat "$draft"
}

clean() {
    keep_input
    if [ "$size" -eq 0 ] || is_pointer; then
        cat "$draft"
        return
    fi
    oid=$(sha256sum <"$draft")
    oid=${oid%% *}
    locate
    if [ ! -f "$sent/$place" ]; then
        mkdir -p "$own/${place%/*}"
        mv -f "$draft" "$own/$place"
    fi
    printf '%s\noid sha256:%s\nsize %d\n' "$version" "$oid" "$size"
}

"$@"
