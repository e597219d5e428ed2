# shellcheck shell=bash disable=SC2154 # tools/setup.sh sets $python
# The wheels, the tar file, and the sources of the libraries in them.

cmd_wheel() {
  need_compiler
  need_python wheel
  local work=build/wheel
  rm -rf build/wheels "$work"/{plain,repaired}
  local pip_wheel=("$python" -m pip wheel --quiet --no-index --no-deps --no-build-isolation)
  echo "dev: building the programs in $work/cmake, which takes minutes the first time"
  # auditwheel would leave expat to the system, and one without Python may lack it.
  CMAKE_ARGS=-DEXPAT_LIBRARY=$(c++ -print-file-name=libexpat.a) \
    CMAKE_CXX_COMPILER_LAUNCHER=ccache CMAKE_BUILD_PARALLEL_LEVEL=$(nproc) \
    "${pip_wheel[@]}" --wheel-dir "$work/plain" ./packaging
  "${pip_wheel[@]}" --wheel-dir build/wheels ./client/python
  # With lib/ beside bin/, the package's folder is also what the tar file needs.
  PATH=${python%/*}:$PATH auditwheel repair --lib-sdir /lib --zip-compression-level 0 \
    --wheel-dir "$work/repaired" "$work"/plain/*.whl
  "$python" tools/finish_wheel.py "$work"/repaired/*.whl build/wheels
  du --apparent-size --human-readable build/wheels/*
}

# ./dev library-sources ARCHIVE NOTICES... fetches the source packages that the notices name, for
# the LGPL and the MPL. It takes them all, so that no list of licences can fall out of date.
cmd_library-sources() (
  if (($# < 2)); then
    echo "usage: ./dev library-sources ARCHIVE.tar THIRD-PARTY-NOTICES..." >&2
    exit 2
  fi
  local archive=$1 packages work
  shift
  if ! packages=$(grep -hxE '[a-z0-9][a-z0-9.+-]+=[0-9][A-Za-z0-9.+:~-]*' -- "$@" | sort -u); then
    echo "dev: cannot read the names of source packages from $*" >&2
    exit 1
  fi
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  mkdir -p "$work"/{lists/partial,parts,library-sources}
  # The system's mirrors, with lists and a state of their own, and without the system's hooks.
  # shellcheck disable=SC2016 # apt's own syntax
  apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) $(COMPONENT)' 'Origin: Debian' |
    sort -u >"$work/sources.list"
  if [[ ! -s $work/sources.list ]]; then
    echo "dev: apt knows no mirror of Debian; run apt-get update on the system of the build" >&2
    exit 1
  fi
  echo '#clear APT::Update;' >"$work/apt.conf"
  local apt=(apt-get -qq --config-file "$work/apt.conf" -o Dir::State="$work" -o Dir::Cache="$work"
    -o Dir::Etc::SourceList="$work/sources.list" -o Dir::Etc::SourceParts="$work/parts"
    -o APT::Sandbox::User="$(id -un)" -o Debug::NoLocking=true)
  "${apt[@]}" update --error-on=any
  # shellcheck disable=SC2086 # a list of words
  if ! (cd "$work/library-sources" && "${apt[@]}" source --download-only --only-source $packages); then
    echo "dev: Debian drops versions that it has replaced; run apt-get upgrade and build again" >&2
    exit 1
  fi
  tar --create --file "$archive" --owner=0 --group=0 --directory "$work" library-sources
  du --apparent-size --human-readable "$archive"
)

cmd_test-wheels() {
  need_apt openssl
  need_python test
  cmd_wheel
  "$python" -m pytest tests/deploy/test_{wheels,authorities,bare_roots}.py -m wheels "$@"
}
