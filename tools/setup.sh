# shellcheck shell=bash
# What ./dev installs. System packages come from apt; everything else goes under build/.

python=$PWD/build/venv/bin/python
export PATH=$PWD/build/tools/bin:$PWD/build/tools/node_modules/.bin:$PATH

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

need_apt() {
  if ! command -v dpkg-query >/dev/null; then
    echo "dev: this is not Debian, so see that you have the equivalents of: $*" >&2
    return
  fi
  local package missing=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  echo "dev: installing with apt: ${missing[*]}"
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends --no-remove "${missing[@]}" >/dev/null
}

# Prints the mirror from which apt takes this release of Debian, or nothing on another system.
debian_mirror() {
  # shellcheck disable=SC2016 # apt's own syntax
  apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p
}

need_compiler() {
  # shellcheck disable=SC2046 # a list of words
  need_apt $(cat tools/build-packages.txt) ccache libgmock-dev libgtest-dev
}

need_venv() {
  need_apt ca-certificates python3-venv
  [[ -x $python ]] || /usr/bin/python3 -m venv build/venv
}

# need_python SET installs tools/requirements/SET.txt into build/venv.
need_python() {
  local stamp=build/venv/$1.installed
  [[ -f $stamp && -z $(find tools/requirements -newer "$stamp") ]] && return
  need_venv
  echo "dev: installing into build/venv: tools/requirements/$1.txt"
  "$python" -m pip install --quiet --disable-pip-version-check -r "tools/requirements/$1.txt"
  touch "$stamp"
}

need_node() {
  command -v npm >/dev/null || need_apt ca-certificates nodejs npm
}

need_go() {
  command -v go >/dev/null || need_apt ca-certificates golang-go
}

need_buf() {
  [[ -x build/tools/node_modules/.bin/buf ]] && return
  need_node
  echo "dev: installing into build/tools: buf"
  npm install --silent --no-audit --no-fund --prefix build/tools @bufbuild/buf@1.75.0
}

need_grpcurl() {
  [[ -x build/tools/bin/grpcurl ]] && return
  need_go
  echo "dev: installing into build/tools: grpcurl"
  # The last release that Debian 12's Go compiles. It compiles sooner without optimisation.
  CGO_ENABLED=0 GOBIN=$PWD/build/tools/bin go install -gcflags='all=-N -l -dwarf=false' -ldflags=-w \
    github.com/fullstorydev/grpcurl/cmd/grpcurl@v1.8.9
}

need_promtool() {
  [[ -x build/tools/bin/promtool ]] && return
  # Unpacked rather than installed, because the package would start a Prometheus server.
  echo "dev: unpacking into build/tools: promtool, from Debian's prometheus package"
  mkdir -p build/tools/bin
  (
    cd build/tools || exit
    apt-get download -qq prometheus || { as_root apt-get update -qq && apt-get download -qq prometheus; }
    dpkg-deb --fsys-tarfile prometheus_*.deb | tar -x -C bin --strip-components=3 ./usr/bin/promtool
    rm prometheus_*.deb
  )
}
