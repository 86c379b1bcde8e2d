# Writes the image's whole root to stdout, as a tar. Runs as root, with the system disk's tools.
# Each argument is a file that the host wrote for this run alone, and is first put back as the base has it.
set -eu
base=/run/disks/root
cd /run/disks/merged

for path; do
    rm -f ".$path"
    if [ -e "$base$path" ] || [ -L "$base$path" ]; then
        cp --archive "$base$path" ".$path"
    fi
done

# The default image's Python environment is the workload's, which must be able to upgrade what root put in it.
if [ -d opt/venv ] && [ "$(stat -c %u opt/venv)" = 1000 ]; then
    find opt/venv -user 0 -exec chown --no-dereference 1000:1000 {} +
fi

exec tar --create --numeric-owner --sort=name --blocking-factor=256 --warning=no-file-ignored \
    --anchored --exclude='./dev/*' .
