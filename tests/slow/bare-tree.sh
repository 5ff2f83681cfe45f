# shellcheck shell=bash
# A minimal Debian to run commands in. Needs root and debootstrap.

# Fills the new folder $1 from a copy in the cache.
make_bare_tree() {
  local pristine=${XDG_CACHE_HOME:-$HOME/.cache}/gst-om/bookworm
  if [[ ! -d $pristine ]]; then
    mkdir -p "$pristine.partial"
    debootstrap --variant=minbase bookworm "$pristine.partial" >/dev/null
    echo force-unsafe-io >"$pristine.partial/etc/dpkg/dpkg.cfg.d/throw-away"
    mv "$pristine.partial" "$pristine"
  fi
  cp -a "$pristine" "$1"
  # The tree reaches the network as this machine does, through a proxy with a certificate of its own if need be.
  cp /etc/resolv.conf /etc/hosts "$1/etc"
  [[ ! -d /usr/local/share/ca-certificates ]] || cp -r /usr/local/share/ca-certificates "$1/usr/local/share"
}

# Runs a command in the tree $1, with a clean environment. Its mounts and processes end with it.
in_tree() {
  unshare --root="$1" --wd=/root --pid --kill-child --mount-proc \
    sh -c 'mount -t devpts -o newinstance,ptmxmode=666 devpts /dev/pts && exec "$@"' - \
    env -i HOME=/root PATH=/usr/sbin:/usr/bin LANG=C.UTF-8 DEBIAN_FRONTEND=noninteractive "${@:2}"
}
