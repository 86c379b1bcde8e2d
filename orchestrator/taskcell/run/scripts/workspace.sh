# Moves a repository in and out of /workspace. Runs in the guest, with the system disk's git.
#
# It keeps a git directory of its own, so the change is what the work tree holds, whatever the agent
# did to /workspace/.git: committed, switched branch, changed its config or deleted it.
set -eu

store=/home/agent/.taskcell/git
export GIT_CONFIG_NOSYSTEM=1 GIT_CONFIG_GLOBAL=/dev/null

own_git() { git --git-dir="$store" --work-tree=/workspace -c core.fsync=none "$@"; }

# A file that git cannot add is named on stderr, and the rest of the work is still taken.
write_tree() {
    own_git add --all --ignore-errors --no-warn-embedded-repo || [ $? -eq 1 ]
    own_git write-tree
}

# check_out COMMIT [mark], once the host has laid out both git directories (git_folders.py).
check_out() {
    [ "$USER" != root ] || chown 0:0 .  # git refuses a repository that another user owns
    git -c core.fsync=none reset -q --hard "$1"
    cp -p .git/index "$store/index"
    [ $# -eq 1 ] || mark
}

# Whatever setup left in the work tree is no part of the change.
mark() {
    write_tree >"$store/before"
}

# without_setup BASE BEFORE AFTER: prints the tree of the base plus what differs between the other two.
without_setup() {
    export GIT_INDEX_FILE="$store/change-index"
    own_git read-tree "$1"
    own_git diff-tree -r --no-renames "$2" "$3" >"$store/difference"
    sed -E 's/^:[0-7]+ ([0-7]+) [0-9a-f]+ ([0-9a-f]+) [A-Z]/\1 \2/' "$store/difference" |
        own_git update-index --add --replace --index-info
    own_git write-tree
}

# take BASE, a tree: prints it with all that changed since `mark`, then a pack of the objects that it lacks.
take() {
    tree=$(write_tree)
    read -r before <"$store/before"
    [ "$before" = "$1" ] || tree=$(without_setup "$1" "$before" "$tree")
    echo "$tree"
    printf '%s\n^%s\n' "$tree" "$1" | own_git pack-objects -q --revs --stdout
}

"$@"
