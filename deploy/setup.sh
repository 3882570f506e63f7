# Shared by deploy/start, deploy/test and .ci/run, which source it from the root of the checkout.

say() { printf '%s\n' "$*" >&2; }
fail() { say "runpyd: $*"; exit 1; }
have() { command -v "$1" >/dev/null 2>&1; }

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; elif have sudo; then sudo "$@"; else return 1; fi
}

install_packages() {
    for manager in apt-get dnf zypper pacman apk brew ""; do
        have "$manager" && break
    done
    [ -n "$manager" ] || fail "no known package manager was found. Install $*, and run this again."
    say "Installing $* with $manager."
    case $manager in
        apt-get)
            as_root apt-get update -qq || true # One unreachable source must not stop the others.
            as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "$@"
            ;;
        dnf | zypper) as_root "$manager" install -y "$@" ;;
        pacman) as_root pacman -S --needed --noconfirm "$@" ;;
        apk) as_root apk add "$@" ;;
        brew) brew install "$@" ;;
    esac >&2 || fail "$manager could not install $*. Install that as root, and run this again."
}

# Installs the package of each PROGRAM or PROGRAM:PACKAGE that is missing.
require_programs() {
    missing=
    for each in "$@"; do
        (PATH=$PATH:/usr/sbin:/sbin && have "${each%%:*}") || missing="$missing ${each##*:}"
    done
    # shellcheck disable=SC2086
    [ -z "$missing" ] || install_packages $missing
}

is_recent_python() { "$1" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; }

make_venv() {
    for python in ${PYTHON:+"$PYTHON"} python3 python3.15 python3.14 python3.13 python3.12 python3.11 python ""; do
        is_recent_python "$python" && break
    done
    [ -n "$python" ] || fail "Python 3.11 or newer was not found. Install it, or set PYTHON to its path."
    if ! "$python" -c 'import ensurepip' 2>/dev/null; then # Debian and Ubuntu package it apart.
        install_packages "$("$python" -c 'import sys; print("python%d.%d-venv" % sys.version_info[:2])')"
    fi
    say "Making a Python environment in $PWD/.venv."
    "$python" -m venv --clear .venv || fail "$PWD/.venv could not be made. Check that you can write there."
}

pip() { .venv/bin/python -m pip --disable-pip-version-check "$@"; }

uv_pip_install() {
    index=${UV_DEFAULT_INDEX:-${PIP_INDEX_URL:-$(pip config get global.index-url 2>/dev/null || true)}}
    env ${index:+"UV_DEFAULT_INDEX=$index"} .venv/bin/uv pip install --python .venv/bin/python "$@"
}

# Installs the checkout into .venv, with the extra $1 if given, unless that was done for these requirements.
install_runpyd() {
    stamp=.venv/installed${1:+-$1}
    wanted="$PWD $(cat pyproject.toml deploy/constraints.txt | cksum)"
    is_recent_python .venv/bin/python || make_venv
    [ "$(cat "$stamp" 2>/dev/null)" != "$wanted" ] || return 0
    .venv/bin/python -c 'import pip' 2>/dev/null || .venv/bin/python -m ensurepip >/dev/null || make_venv
    say "Installing runpyd and its dependencies."
    set -- --quiet --constraint deploy/constraints.txt --editable ".${1:+[$1]}"
    # uv, which runpyd needs anyway, is several times faster. pip is the fallback, as it knows all of its own settings.
    { pip install --quiet --constraint deploy/constraints.txt uv && uv_pip_install "$@"; } >&2 || pip install "$@" >&2 ||
        fail "pip could not install the dependencies. Its reason is above: check the network, or set PYTHON to another version and delete .venv."
    printf '%s\n' "$wanted" >"$stamp"
}
