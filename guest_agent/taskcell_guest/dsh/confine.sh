# Runs bwrap with dsh's arguments. Where dsh lets a command write to the workspace, it may also write to
# the task's Python environment and to where pip and npm write in the home folder, and it sees the real /tmp.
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
            fi
            ;;
        esac
    fi
    set -- "$@" "$argument"
done
exec bwrap "$@"
