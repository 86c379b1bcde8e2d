# Installs the service presets named in "$@", unless the image has them.
set -eu
packages=
for preset; do
    case $preset in
    postgres) command -v initdb || ls /usr/lib/postgresql/*/bin/initdb || packages="$packages postgresql" ;;
    redis) command -v redis-server || packages="$packages redis-server" ;;
    esac >/dev/null 2>&1
done
[ -n "$packages" ] || exit 0
if ! command -v apt-get >/dev/null; then
    echo "The image has no apt-get to install$packages with. Install that with --prepare." >&2
    exit 1
fi
# Each VM makes its own cluster, so Debian's would only slow the installation.
mkdir -p /etc/postgresql-common/createcluster.d
echo 'create_main_cluster = false' >/etc/postgresql-common/createcluster.d/taskcell.conf
apt-get -q update -o Acquire::Languages=none
# Registering PostgreSQL's manual pages starts a thousand processes, which takes minutes without KVM.
apt-get -qy install --no-install-recommends -o Dpkg::Options::=--force-unsafe-io \
    -o 'Dpkg::Options::=--path-exclude=/usr/share/postgresql/*/man/man[37]/*' $packages
