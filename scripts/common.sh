# The variables and functions that the other scripts share. They source this file.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
target=${CARGO_TARGET_DIR:-$root/target}

# install WHY PACKAGE...: prints the reason and installs Debian packages. On a system without apt,
# it names the packages and exits.
install() {
    local why=$1 sudo=()
    shift
    [ "$(id -u)" = 0 ] || sudo=(sudo)
    if ! command -v apt-get >/dev/null || ! command -v "${sudo[0]:-true}" >/dev/null; then
        echo "$why. Install what Debian and Ubuntu call: $*" >&2
        exit 2
    fi
    echo "$why; installing $*" >&2
    "${sudo[@]}" apt-get update -qq >&2
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >&2
}

need_compilers() {
    if ! command -v cargo >/dev/null; then
        echo "graphrun is built with Rust; install it with rustup" >&2
        exit 2
    fi
    command -v cc >/dev/null || install "No C compiler was found" build-essential
}

# need_device GRAPHRUN [SELECTOR]: installs PoCL unless that binary finds such an OpenCL device.
need_device() {
    GRAPHRUN_DEVICE=${2:-} "$1" devices >/dev/null 2>&1 ||
        install "No OpenCL ${2:+$2 }device was found" pocl-opencl-icd ocl-icd-opencl-dev
}
