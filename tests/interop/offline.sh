# Runs a command with a scratch home, an empty environment and no network but loopback, since
# other makers' programs look for updates and read credentials. It needs Linux.
set -eu
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
as_root=$([ "$(id -u)" = 0 ] || echo --map-root-user)
env -i HOME="$scratch" PATH="$PATH:/usr/sbin" LANG=C.UTF-8 CI="${CI:-}" \
    ${LD_LIBRARY_PATH:+LD_LIBRARY_PATH="$LD_LIBRARY_PATH"} \
    unshare --net $as_root sh -c 'ip link set lo up && exec "$@"' sh "$@"
