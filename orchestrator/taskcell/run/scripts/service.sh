# service.sh FOLDER COMMAND: runs a service in a new folder, with its output in FOLDER.log.
set -eu
mkdir "$1"
cd "$1"
exec /bin/sh -c "$2" >"$1.log" 2>&1 </dev/null
