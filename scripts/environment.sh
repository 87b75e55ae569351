# shellcheck shell=sh
# Shared by the scripts beside this file, which set $root to the checkout and then call `prepare`.

# Not .venv: this folder is emptied when the pins change, so it must not be one that a user fills.
venv="${root:?}/.venv-scripts"

fail() {
    echo "$*" >&2
    exit 1
}

# prepare EXTRA: install the checkout and that extra (or "") at the pinned versions, and put them on PATH.
# It writes to standard error only, since standard output belongs to the command that follows.
prepare() {
    # The path counts too, because an environment stops working when it is moved.
    pins="$root $(cat "$root/pyproject.toml" "$root/constraints.txt" | cksum)"
    if [ ! -x "$venv/bin/python" ] || [ "$(cat "$venv/pins" 2>/dev/null)" != "$pins" ]; then
        python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
            fail "afterlabel needs Python 3.11 or newer. Install it and put it on PATH as python3."
        python3 -m venv --clear "$venv" >&2 ||
            fail "Could not create $venv. On Debian and Ubuntu, install the package python3-venv."
        printf '%s\n' "$pins" >"$venv/pins"
    fi

    installed="$venv/installed${1:+-$1}"
    if [ ! -e "$installed" ]; then
        echo "Installing afterlabel${1:+[$1]} into $venv. This is done once." >&2
        (cd "$root" && "$venv/bin/python" -m pip install --quiet --disable-pip-version-check \
            --constraint constraints.txt --editable ".${1:+[$1]}") >&2
        touch "$installed" "$venv/installed"
    fi
    PATH="$venv/bin:$PATH"
}

available() {
    command -v "$1" >/dev/null
}

# Never asks for a password, so that an unattended run fails instead of hanging.
as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo -n "$@"; fi
}

require_redis() {
    available redis-server && return
    echo "Installing redis-server with the system's package manager." >&2
    if available apt-get; then
        as_root apt-get update -qq || true # one unreachable source need not stop the install
        as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq redis-server || true
    elif available dnf; then
        as_root dnf install -y redis || true
    elif available brew; then
        brew install redis || true
    fi >&2
    available redis-server || fail "redis-server (7 or newer) is needed and could not be installed.
Install it, then run this command again:
  Debian, Ubuntu   sudo apt-get install redis-server
  Fedora           sudo dnf install redis
  macOS            brew install redis"
}

has_chromium() {
    for program in "${CHROMIUM:-}" google-chrome chromium chromium-browser; do
        available "$program" && return
    done
    for program in "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome" \
        /Applications/Chromium.app/Contents/MacOS/Chromium; do
        [ -x "$program" ] && export CHROMIUM="$program" && return
    done
    return 1
}

require_chromium() {
    has_chromium && return
    echo "Installing Chromium with the system's package manager." >&2
    if available apt-get; then
        as_root apt-get update -qq || true
        as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq chromium || true
    elif available dnf; then
        as_root dnf install -y chromium || true
    elif available brew; then
        brew install --cask google-chrome || true
    fi >&2
    has_chromium || fail "Chromium or Chrome is needed to drive the dashboard, and could not be installed.
Install it or set CHROMIUM to its path, then run this command again:
  Debian   sudo apt-get install chromium
  Fedora   sudo dnf install chromium
  macOS    brew install --cask google-chrome"
}

# These serve one test each, which is skipped with a warning if its program cannot be had.
want_valkey() {
    available valkey-server && return
    if available apt-get && apt-cache show valkey-server >/dev/null 2>&1; then
        as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq valkey-server || true
    elif available dnf; then
        as_root dnf install -y valkey || true
    fi >&2
    from_conda_forge valkey-server
}

# Not the system's package, which would start a web server on this host.
want_nginx() {
    PATH="$PATH:/usr/sbin"
    from_conda_forge nginx
}

from_conda_forge() {
    # Last on PATH, since the folder also holds other programs.
    PATH="$PATH:$root/.venv-$1/bin"
    if ! available "$1" && available micromamba; then
        echo "Installing $1 from conda-forge into $root/.venv-$1. This is done once." >&2
        micromamba create --yes --quiet --prefix "$root/.venv-$1" --override-channels --channel conda-forge "$1" >&2 ||
            true
    fi
    available "$1" || echo "WARNING: $1 is missing, so its test will be skipped. Install it, or micromamba." >&2
}
