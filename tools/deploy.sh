# shellcheck shell=bash disable=SC2154 # $python is from setup.sh
# The commands of ./dev for the image, the packages and the deployment files.

# Unpacks the program alone, because installing the package would start a web server.
need_nginx() {
  command -v nginx >/dev/null && return
  need_apt libcrypt1 libpcre2-8-0 libssl3 zlib1g
  echo "dev: installing into build/tools: nginx"
  as_root apt-get update -qq
  mkdir -p build/tools/bin build/tools/nginx
  (cd build/tools/nginx && rm -f ./*.deb && apt-get download -qq nginx && dpkg-deb -x ./*.deb .)
  ln -sf ../nginx/usr/sbin/nginx build/tools/bin/nginx
}

# Engines without a daemon come first: a docker command does not mean that Docker is running.
container_engine() {
  local engine
  for engine in podman buildah docker; do
    command -v "$engine" >/dev/null && echo "$engine" && return
  done
  echo buildah
}

# bootstrap_base NAME makes a Debian image for Buildah, from the mirror that apt uses.
bootstrap_base() {
  buildah inspect --type image "$1" &>/dev/null && return
  need_apt debootstrap
  local mirror container root=build/base-image
  mirror=$(debian_mirror)
  echo "dev: making the image $1 with debootstrap"
  mkdir -p build
  as_root debootstrap --variant=minbase bookworm "$root" ${mirror:+"$mirror"} >/dev/null
  as_root tar --create --file "$root.tar" --directory "$root" --exclude './dev/*' .
  container=$(buildah from scratch)
  buildah add --quiet "$container" "$root.tar" /
  buildah commit --quiet --rm "$container" "$1"
  as_root rm -rf --one-file-system "$root" "$root.tar"
}

# ./dev image [--bootstrap] builds the image `restride` and tests it.
cmd_image() {
  local engine=${RESTRIDE_ENGINE:-$(container_engine)} options=()
  case $* in
    '') ;;
    --bootstrap) engine=buildah options=(--pull-never --build-arg BASE=restride-base) ;;
    *) echo "usage: ./dev image [--bootstrap]" >&2 && return 2 ;;
  esac
  if [[ $engine == buildah ]]; then
    command -v buildah >/dev/null || need_apt buildah ca-certificates
    export BUILDAH_ISOLATION=${BUILDAH_ISOLATION:-chroot} # needs no container runtime
  fi
  # The OCI format has no place for a health check.
  [[ $engine == docker ]] || options+=(--format docker --layers)
  [[ $* != --bootstrap ]] || bootstrap_base restride-base
  need_python test
  "$engine" build "${options[@]}" --file docker/Dockerfile --tag restride .
  RESTRIDE_ENGINE=$engine "$python" -m pytest tests/deploy/test_image.py -m large
  "$engine" images restride
}

# test_deploy [ARGS] tests the packages, the alerts and rolling restarts. ARGS go to pytest.
test_deploy() {
  need_apt dpkg-dev file git
  need_nginx
  need_promtool
  need_python test
  cmd_build
  run_pytest tests/deploy "$@"
}
