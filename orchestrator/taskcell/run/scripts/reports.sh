# reports.sh FOLDER PIPE [named]: runs beside a check, with the system disk's tools.
#
# Prints a NUL when it is ready. Once stdin ends, FOLDER/piped holds all that was written to PIPE, and it
# lists the reports written in the workspace meanwhile. A pipe, unlike a file, keeps every one of several
# reports that go to one path.
set -eu
folder=$1 pipe=$2 named=${3-}
export LC_ALL=C

[ ! -e "$folder" ] || rm -rf "$folder"
mkdir -p "$folder"
mkfifo "$pipe"
exec 3<>"$pipe"
sed -n '/^taskcell: end of reports$/q; p' <&3 >"$folder/piped" &
true >"$folder/began"
printf '\0'

read -r _ || true
printf '\ntaskcell: end of reports\n' >&3
wait

if [ -n "$named" ]; then
    set -- -printf '%P\0'
else
    set -- -name '*.xml' -exec grep -qE '<testsuites?([ >]|$)' {} \; -printf '%P\0'
fi
exec find /workspace \( -name .git -o -name node_modules \) -prune -o -type f -cnewer "$folder/began" "$@"
