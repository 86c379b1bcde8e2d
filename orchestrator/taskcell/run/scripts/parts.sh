# Adds submodules and LFS content to /workspace, after workspace.sh. Runs with the system disk's git.
#
# All submodules borrow their objects from one git directory outside the work tree. With an index for each,
# it also shows what was edited inside them, whatever the agent did to their own `.git`.
set -eu

parts=/home/agent/.taskcell/parts
store=/home/agent/.taskcell/git  # workspace.sh's
export GIT_CONFIG_NOSYSTEM=1 GIT_CONFIG_GLOBAL=/dev/null

git() { command git -c core.fsync=none "$@"; }

# In the submodule whose folder under marks/ is $mark.
own_git() { GIT_INDEX_FILE=$mark/${index:-index} git --git-dir="$parts/git" --work-tree=. "$@"; }

enter() {
    mark=$parts/marks/$1
    IFS= read -r path <"$mark/path"
    [ -d "/workspace/$path" ] && cd "/workspace/$path"
}

write_tree() {
    own_git add --all --ignore-errors --no-warn-embedded-repo || [ $? -eq 1 ]
    own_git write-tree
}

use_filter() { printf '[include]\n\tpath = %s\n' "$parts/lfs.gitconfig" >>"$1/config"; }

# What a cached layer has brought along.
held() {
    [ ! -d "$parts/git" ] || { cd "$parts" && find git -type f \( -path '*/pack/*' -o -path 'git/lfs/*' \); }
}

# receive FORMAT, with a tar on stdin: packs, LFS content, and under plan/ a folder for each repository.
receive() {
    rm -rf "$parts/plan" "$parts/marks" "$parts/git/config"
    mkdir -p "$parts/git/lfs"
    git init -q --bare --template= --object-format="$1" "$parts/git"
    use_filter "$parts/git"
    cp -r "$store/info" "$parts/git/"
    tar -x -m -C "$parts"
    for plan in "$parts"/plan/*; do
        if [ -e "$plan/about" ]; then
            check_out "$1"
        else
            cd /workspace
            fill
            use_filter "$store"
            ln -sfn "$parts/git/lfs" "$store/lfs"  # where git-lfs too looks, if the image has it
            cp -p .git/index "$store/index"
        fi
    done
}

check_out() {
    for field in id commit parent name url path; do IFS= read -r "$field"; done <"$plan/about"
    mark=$parts/marks/$id
    mkdir -p "/workspace/$path" "$mark"
    cd "/workspace/$path"
    printf '%s\n' "$path" >"$mark/path"
    echo "$commit" >"$mark/pinned"
    [ -n "$commit" ] || return 0
    git init -q --template= --object-format="$1" --initial-branch=main .
    echo "$parts/git/objects" >.git/objects/info/alternates
    cp -r "$store/info" "$plan"/git/* .git/
    printf '[user]\n\tname = taskcell\n\temail = taskcell@localhost\n' >>.git/config
    git checkout -q --force --detach "$commit"
    [ ! -e "$plan/lfs" ] || fill
    cp -p .git/index "$mark/index"
    [ -z "$url" ] || git config remote.origin.url "$url"
    git -C "/workspace/$parent" config "submodule.$name.url" "${url:-/workspace/$path}"
}

# Replaces the pointers that $plan/lfs lists with their content.
fill() {
    use_filter .git
    xargs -0 -r rm -f -- <"$plan/lfs"
    git -c filter.lfs.smudge="set -- fill; . $parts/lfs.sh" checkout-index --index -z --stdin <"$plan/lfs"
}

# Whatever setup left in a submodule is no edit.
mark() {
    for folder in "$parts"/marks/*; do
        if enter "${folder##*/}"; then write_tree; else own_git write-tree; fi >"$folder/before"
    done
}

# edits [ID COMMIT]...: for each submodule that differs from its commit, prints the id and two trees, which
# hold only the differing files, before and after. `edit ID` then prints a pack of the two.
edits() {
    export GIT_ALTERNATE_OBJECT_DIRECTORIES=.git/objects  # the agent may have fetched the commit
    while [ $# -gt 0 ]; do
        if enter "$1"; then differences "$1" "$2"; fi
        shift 2
    done
}

differences() {
    index=
    after=$(write_tree)
    read -r before <"$mark/before"
    read -r pinned <"$mark/pinned"
    [ "$after" != "$before" ] || return 0
    index=scratch
    own_git read-tree "${pinned:---empty}"
    from=$(own_git write-tree)
    own_git diff-tree -r --no-renames "$before" "$after" >"$mark/difference"
    edited=$(side 2)
    if [ -n "$2" ] && own_git cat-file -e "$2^{tree}" 2>/dev/null; then from=$2; fi
    own_git diff-tree -r --no-renames "$from" "$edited" >"$mark/whole"
    sed '/^:160000 160000 /d' "$mark/whole" >"$mark/difference"  # an inner submodule speaks for itself
    [ -s "$mark/difference" ] || return 0
    old=$(own_git read-tree --empty && side 1)
    new=$(own_git read-tree --empty && side 2)
    printf '%s\n' "$old" "$new" | own_git pack-objects -q --revs --stdout >"$mark/edit.pack"
    echo "$1 $old $new"
}

# side 1|2: lays the old or the new side of the difference over the index, and prints the tree.
side() {
    sed -E "s/^:([0-7]+) ([0-7]+) ([0-9a-f]+) ([0-9a-f]+) [A-Z]/\\$1 \\$(($1 + 2))/" "$mark/difference" |
        own_git update-index --add --replace --index-info && own_git write-tree
}

edit() {
    cat "$parts/marks/$1/edit.pack"
}

# Prints a tar of whichever there are of the LFS objects that stdin lists.
content() {
    cat >"$parts/wanted"
    tar -c --ignore-failed-read -C "$parts/git/lfs" -T "$parts/wanted"
}

"$@"
