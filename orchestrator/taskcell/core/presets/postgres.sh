# A throwaway cluster in the working folder. It trusts every client, since only this VM can reach it.
set -eu
for folder in /usr/lib/postgresql/*/bin; do PATH=$PATH:$folder; done
initdb --pgdata data --username postgres --auth trust --encoding UTF8 --locale C.UTF-8 --no-sync
exec postgres -D data -h 127.0.0.1 -p 5432 -k "$PWD" -c fsync=off -c jit=off
