# Runs bwrap with dsh's arguments. Where dsh lets a command write to the workspace, it may also write to
# the task's Python environment and to where pip, npm, Go and Cargo write, and it sees the real /tmp.

# Sets `folder` to what a variable of Go or Cargo opens. Fails unless that is in the home folder, or is where
# their official images have it. What lies in an open folder is not bound again: a command could swap it.
opened_by() {
    case $1 in /*) ;; *) return 1 ;; esac
    folder=$(command -p realpath -m -- "$1") || return 1
    case $folder/ in
    /go/*) folder=/go ;;
    /usr/local/cargo/*) folder=/usr/local/cargo ;;
    "$HOME"/.taskcell/* | "$HOME"/.cache/* | "$HOME"/.local/* | "$HOME"/.npm/*) return 1 ;;
    "$HOME"/go/* | "$HOME"/.cargo/*) return 1 ;;
    "${HOME:-/}"/?*) create "$folder" ;;
    *) return 1 ;;
    esac
}

create() {
    [ -d "$1" ] || command -p mkdir -p -- "$1" 2>/dev/null
}

# The first argument says where to look for it. PATH has folders that a confined command may write to.
bwrap=$(PATH=$1 command -v bwrap) || bwrap=/usr/bin/bwrap
shift

writable='' done=''
for argument; do
    shift
    if [ -z "$done" ]; then
        case $argument in
        --bind) writable=yes ;;
        --)
            done=yes
            if [ -n "$writable" ]; then
                for folder in /tmp "$HOME/.cache" "$HOME/.local" "$HOME/.npm" ${VIRTUAL_ENV:+"$VIRTUAL_ENV"}; do
                    set -- "$@" --bind-try "$folder" "$folder"
                done
                for folder in "$HOME/go" "$HOME/.cargo"; do
                    create "$folder" && set -- "$@" --bind-try "$folder" "$folder"
                done
                # Go writes only to the first of GOPATH's folders.
                for named in "${GOPATH%%:*}" "$GOMODCACHE" "$CARGO_HOME"; do
                    opened_by "$named" && set -- "$@" --bind-try "$folder" "$folder"
                done
            fi
            ;;
        esac
    fi
    set -- "$@" "$argument"
done
exec "$bwrap" "$@"
