# shellcheck shell=bash
# Installs what ./dev lacks, and says so first.

say() {
    printf 'dev: %s\n' "$*" >&2
}

die() {
    say "$@"
    exit 1
}

# need_packages PACKAGE... installs those of these Debian packages that are missing.
need_packages() {
    if ! command -v apt-get >/dev/null; then
        say "this is not Debian or Ubuntu; going on as if it had the equivalents of: $*"
        return
    fi
    local package missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -q)
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status} ' "$package" 2>/dev/null) =~ (^| )installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0

    local advice="As root, run: apt-get update && apt-get install ${missing[*]}"
    if ((EUID != 0)); then
        command -v sudo >/dev/null || die "packages are missing, and there is no sudo. $advice"
        apt=(sudo "${apt[@]}")
    fi
    say "installing with apt-get: ${missing[*]}"
    # One unreachable source fails the update, though the others may have all that is needed.
    "${apt[@]}" update || say "apt-get update failed; trying the package lists at hand"
    "${apt[@]}" install -y --no-install-recommends -o DPkg::Lock::Timeout=120 "${missing[@]}" ||
        die "could not install the packages. $advice"
}

# Puts Prometheus's promtool on the PATH. Its package is only unpacked, into the user's cache,
# because installing it can start a Prometheus server.
need_promtool() {
    local folder=${XDG_CACHE_HOME:-$HOME/.cache}/tensord/promtool package=prometheus
    PATH=$PATH:$folder/usr/bin
    command -v promtool >/dev/null && return
    command -v apt-get >/dev/null || die "the tests need promtool, from Prometheus, on the PATH"
    # Later releases give it a package of its own.
    ! apt-cache show promtool &>/dev/null || package=promtool
    say "unpacking promtool from the package $package, into $folder"
    rm -rf "$folder"
    mkdir -p "$folder"
    (
        cd "$folder" || exit
        download=(apt-get -q -o APT::Sandbox::User=root download "$package")
        "${download[@]}" || { ((EUID == 0)) && apt-get -q update && "${download[@]}"; } || exit
        dpkg-deb --fsys-tarfile ./*.deb | tar -x ./usr/bin/promtool && rm ./*.deb
    ) || die "could not get promtool. As root, run: apt-get update"
}

# Puts redis-server on the PATH. Debian's package of that name would start a server, and is only a
# link to a program in redis-tools, which acts by the name that it is called.
need_redis() {
    local folder=${XDG_CACHE_HOME:-$HOME/.cache}/tensord/redis
    command -v redis-server >/dev/null && return
    need_packages redis-tools
    command -v redis-check-rdb >/dev/null || die "the benchmark needs redis-server on the PATH"
    mkdir -p "$folder"
    ln -sf "$(command -v redis-check-rdb)" "$folder/redis-server"
    PATH=$PATH:$folder
}

# cached_venv REQUIREMENTS prints where the environment with those requirements belongs.
cached_venv() {
    local key
    key=$({ cat "$1" && python3 -VV; } | sha256sum)
    echo "${XDG_CACHE_HOME:-$HOME/.cache}/tensord/venv-${key:0:16}"
}

# need_venv REQUIREMENTS [VENV] puts a Python environment with those requirements first on the PATH:
# VENV as it is, or else one in the user's cache, which every checkout shares.
need_venv() {
    local requirements=$1 venv=${2:-}
    if [[ -n $venv ]]; then
        [[ -x $venv/bin/python3 ]] || die "$venv is not a Python environment"
    else
        venv=$(cached_venv "$requirements")
        [[ -f $venv/complete && -x $venv/bin/python3 ]] || make_venv "$requirements" "$venv"
    fi
    PATH=$venv/bin:$PATH
}

make_venv() {
    local requirements=$1 venv=$2
    python3 -c 'import ensurepip' 2>/dev/null || need_packages python3-venv
    say "installing with pip, into $venv: what $requirements lists"
    python3 -m venv --clear "$venv" || die "could not make a Python environment in $venv"
    # Few of the modules are ever imported, and Python compiles those when they are.
    local pip=("$venv/bin/pip" install --quiet --no-compile --only-binary :all:)
    local failure="pip could not install what $requirements lists"
    # A requirements file has no way to say --no-deps of one package, so a comment does.
    sed '/# no-deps$/d' "$requirements" >"$venv/wanted.txt"
    "${pip[@]}" --requirement "$venv/wanted.txt" || die "$failure"
    if grep '# no-deps$' "$requirements" >"$venv/wanted.txt"; then
        "${pip[@]}" --no-deps --requirement "$venv/wanted.txt" || die "$failure"
    fi
    touch "$venv/complete"
}

need_linters() {
    if [[ $(uname -m) == x86_64 ]]; then
        need_packages gcc-aarch64-linux-gnu libc6-dev-arm64-cross
    else
        need_packages clang-tidy-15 # PyPI has that version for x86-64 only
    fi
    need_venv tests/tools/requirements.txt
}

toolkit_requirements=$(dirname "${BASH_SOURCE[0]}")/toolkit-requirements.txt

# Sets `nvcc` to the machine's, or else to the one that need_toolkit installed. Fails if neither is
# there.
find_toolkit() {
    local venv
    for nvcc in "$(command -v nvcc)" /usr/local/cuda/bin/nvcc; do
        "$nvcc" --version &>/dev/null && return
    done
    venv=$(cached_venv "$toolkit_requirements")
    [[ -f $venv/complete ]] && nvcc=$(compgen -G "$venv/lib/*/site-packages/nvidia/*/bin/nvcc")
}

need_toolkit() {
    find_toolkit && return
    say "there is no nvcc, so the CUDA toolkit comes from NVIDIA's packages (about 1 GB on disk)"
    make_venv "$toolkit_requirements" "$(cached_venv "$toolkit_requirements")"
    find_toolkit || die "what $toolkit_requirements lists has no nvcc"
}

has_nvidia_driver() {
    [[ -e /proc/driver/nvidia/version ]] || nvidia-smi --list-gpus &>/dev/null
}

# Prints those architectures of this machine's GPUs that both tensord and $nvcc know, as in 80,90.
local_architectures() {
    local known
    known=$("$nvcc" --list-gpu-code)
    { nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null || true; } |
        tr -d . | sort -nu | awk -v known="$known" '$1 >= 75 && known ~ "sm_" $1 "(\n|$)"' |
        paste -sd,
}
