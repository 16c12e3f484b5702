#!/usr/bin/env bash
# What `meson install` gives is enough to build and run a client, in C and in C++.
set -euo pipefail
example=$(dirname "$(realpath "$0")")/../../docs/examples/handles.c
stage=$(mktemp -d /tmp/tensord-install-XXXXXX)
trap 'jobs -pr | xargs -r kill; wait; rm -rf "$stage"' EXIT
set -x

meson install -C "$TENSORD_BUILD" --no-rebuild --quiet --destdir "$stage"
cd "$stage"
library=$(find "$stage" -name libtensord.so)
programs=$(dirname "$(find "$stage" -path '*/bin/tensorctl')")
export LD_LIBRARY_PATH=${library%/*} TENSORD_ADDRESS=$stage/socket
export PKG_CONFIG_PATH=${library%/*}/pkgconfig PKG_CONFIG_SYSROOT_DIR=$stage
read -ra flags < <(pkg-config --cflags --libs tensord)
flags+=(-Wall -Wextra -Wpedantic -Werror)

for file in man1/tensorctl.1 man1/tensord.1 completions/tensorctl _tensorctl tensorctl.fish; do
    [[ -s $(find "$stage" -path "*/$file") ]]
done

readelf -d "$library" | grep 'SONAME.*libtensord\.so\.[0-9]'
exported=$(nm -D --defined-only "$library")
[[ $exported == *td_connect* && $(grep -cv ' td_' <<<"$exported") == 0 ]]

# The driver and the toolkit's libraries are loaded at run time, and their stand-ins stay behind.
needed=$(find "$stage" -type f -executable -exec readelf -d {} + | grep NEEDED)
[[ $needed == *libuv* && ! $needed =~ lib(cu|nv) ]]
[[ -z $(find "$stage" -name 'libcu*' -o -name 'libnv*' -o -name '*standin*') ]]

# The unit starts the daemon from where it was installed, as a user that is declared with it.
grep -F "ExecStart=\"${programs#"$stage"}/tensord\"" "${programs%/*}/lib/systemd/system/tensord.service"
mkdir etc
systemd-sysusers --root "$stage" --dry-run "${programs%/*}/lib/sysusers.d/tensord.conf"

c++ -std=c++11 -o version -x c++ - "${flags[@]}" <<'END'
#include <cstdio>
#include <tensord/tensord.h>
int main() { std::puts(td_version()); }
END
[[ $(./version) == "$(pkg-config --modversion tensord)" ]]

cc -std=c11 -o handles "$example" "${flags[@]}"
"$programs/tensord" --socket "$TENSORD_ADDRESS" &
daemon=$!
until "$programs/tensorctl" stats &>/dev/null; do
    kill -0 "$daemon"
    sleep 0.02
done
./handles
[[ $("$programs/tensorctl" show result) == *5120 ]]
"$programs/tensorctl" stop
wait "$daemon"
