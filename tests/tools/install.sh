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

# need_venv REQUIREMENTS [VENV] puts a Python environment with those requirements first on the PATH:
# VENV as it is, or else one in the user's cache, which every checkout shares.
need_venv() {
    local requirements=$1 venv=${2:-} key
    if [[ -n $venv ]]; then
        [[ -x $venv/bin/python3 ]] || die "$venv is not a Python environment"
    else
        key=$({ cat "$requirements" && python3 -VV; } | sha256sum)
        venv=${XDG_CACHE_HOME:-$HOME/.cache}/tensord/venv-${key:0:16}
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
    "$venv/bin/pip" install --quiet --no-compile --only-binary :all: \
        --requirement "$requirements" || die "pip could not install what $requirements lists"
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
