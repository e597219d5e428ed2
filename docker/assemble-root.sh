#!/usr/bin/env bash
# Completes a root file system around the programs in ROOT/usr/bin: the libraries that they load,
# their licences, the system's certificate authorities and a user. It gets no shell and no package
# manager.
set -euo pipefail
shopt -s inherit_errexit
root=${1:?usage: assemble-root.sh ROOT}

# Prints the package that owns a file, which dpkg knows by its path either with or without /usr.
owner() {
  local file
  file=$(realpath "$1")
  { dpkg-query --search "$file" 2>/dev/null || dpkg-query --search "${file#/usr}"; } | cut -d: -f1
}

# Keeps a package's licence, and its record where vulnerability scanners look for one.
record() {
  install -D -m 644 "/usr/share/doc/$1/copyright" "$root/usr/share/doc/$1/copyright"
  dpkg-query --status "$1" >"$root/var/lib/dpkg/status.d/$1"
}

mkdir -p "$root/var/lib/dpkg/status.d"
libraries=$(ldd "$root"/usr/bin/* | grep -oP '/\S+(?= \(0x)' | sort -u)
for library in $libraries; do
  install -D "$library" "$root$library"
  package=$(owner "$library")
  record "$package"
done
record ca-certificates
for compiled_in in libcli11-dev libhdf5-dev nlohmann-json3-dev; do
  record "$compiled_in"
done
cp --recursive --dereference --parents /etc/debian_version /etc/os-release \
  /etc/ssl/certs/ca-certificates.crt /usr/share/common-licenses "$root"

mkdir -p "$root/usr/share/doc/restride"
{
  cat "$(dirname "$0")/../packaging/notices-preface.txt"
  printf 'The libraries are as Debian built them. Their records are /usr/share/doc/*/copyright.\n\n'
  # shellcheck disable=SC2016 # dpkg's own syntax
  find "$root/var/lib/dpkg/status.d" -type f -printf '%f\n' |
    xargs dpkg-query --show --showformat='${source:Package}=${source:Version}\n' | sort -u
} >"$root/usr/share/doc/restride/THIRD-PARTY-NOTICES"

echo 'restride:x:65532:65532::/:/nonexistent' >"$root/etc/passwd"
echo 'restride:x:65532:' >"$root/etc/group"
