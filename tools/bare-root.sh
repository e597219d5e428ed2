#!/usr/bin/env bash
# Runs a command as root in a new, minimal Debian system, and then discards the system. It shares
# this machine's network and trusts the same authorities, so apt and pip work there as they do here.
# It shows what a bare system lacks, and is no defence against the command.
set -euo pipefail
# shellcheck source=tools/setup.sh
source "$(dirname "$0")/setup.sh"

usage() {
  echo "usage: tools/bare-root.sh [--share FOLDER:PLACE]... SUITE COMMAND [ARGUMENTS]" >&2
  exit 2
}

# bootstrap SUITE ARCHIVE
bootstrap() {
  need_apt debootstrap debian-archive-keyring
  echo "dev: making $2 with debootstrap" >&2
  # shellcheck disable=SC2046 # no word if there is no mirror
  unshare --mount debootstrap --variant=minbase --include=ca-certificates "$1" "$scratch/new" \
    $(debian_mirror) >/dev/null
  tar --create --file "$2.part" --directory "$scratch/new" .
  mv "$2.part" "$2"
}

# enter ROOT SHARES COMMAND... runs in namespaces of its own, so no mount or process outlives it.
enter() {
  local root=$1 share bundle=/etc/ssl/certs/ca-certificates.crt settings
  mount --bind "$root" "$root"
  mount --types proc proc "$root/proc"
  mount --rbind /dev "$root/dev"
  while IFS= read -r share; do
    [[ -n $share ]] || continue
    mkdir -p "$root/${share##*:}"
    mount --bind "${share%:*}" "$root/${share##*:}"
  done <<<"$2"
  cp --dereference --remove-destination --parents /etc/hosts /etc/resolv.conf "$bundle" "$root"
  if [[ -d /usr/local/share/ca-certificates ]]; then
    cp --dereference --recursive --parents /usr/local/share/ca-certificates "$root"
    # Java takes its authorities from the links that this makes, and not from the bundle.
    chroot "$root" update-ca-certificates >/dev/null
  fi
  mapfile -t settings < <(env | grep -iE '^((https?|no)_proxy|pip_index_url)=')
  exec chroot "$root" env --ignore-environment HOME=/root LANG=C.UTF-8 \
    PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin \
    PIP_CERT="$bundle" NODE_EXTRA_CA_CERTS="$bundle" "${settings[@]}" "${@:3}"
}

archives=${RESTRIDE_ROOTS:-$(dirname "$0")/../build/roots}
((EUID == 0)) || exec sudo RESTRIDE_ROOTS="$archives" "$0" "$@"

shares=
while [[ ${1:-} == --share ]]; do
  [[ ${2:-} == *:* ]] || usage
  shares+=$2$'\n'
  shift 2
done
(($# >= 2)) || usage

mkdir -p "$archives"
scratch=$(mktemp --directory "$archives/$1.XXXXXX")
trap 'rm -rf --one-file-system "$scratch"' EXIT
[[ -f $archives/$1.tar ]] || bootstrap "$1" "$archives/$1.tar"
mkdir "$scratch/root"
tar --extract --file "$archives/$1.tar" --directory "$scratch/root"
unshare --mount --pid --fork --kill-child \
  bash -euc "$(declare -f enter); enter \"\$@\"" bash "$scratch/root" "$shares" "${@:2}"
