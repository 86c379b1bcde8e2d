#!/bin/sh
# Runs the system disk's program of the name that this was called by, on the system disk's own libraries.
home=/opt/taskcell/borrowed
name=${0##*/}
case $name in
git*) export GIT_EXEC_PATH=$home/git-core GIT_TEMPLATE_DIR="${GIT_TEMPLATE_DIR-$home/git-templates}" ;;
esac
exec $home/lib/ld-linux-x86-64.so.2 --library-path $home/lib --argv0 "$name" "$home/programs/$name" "$@"
