# shellcheck shell=bash disable=SC2154 # tools/stages.sh sets $side_by_side
# The tests of formats and of the loader, on S3 stores that check signatures.

# need_store NAME installs the store into build/stores/NAME, and puts it on the PATH.
need_store() {
  local package folder=$PWD/build/stores/$1
  case $1 in
    moto) return ;;
    minio) package=minio-server ;;
    seaweedfs) package=$1 ;;
    *)
      echo "dev: no such store: $1; there are minio, moto and seaweedfs" >&2
      return 2
      ;;
  esac
  if [[ ! -d $folder/bin ]]; then
    if ! command -v micromamba >/dev/null; then
      echo "dev: $1 comes from conda-forge, so install micromamba first" >&2
      return 1
    fi
    echo "dev: installing into build/stores: $1"
    micromamba create --yes --quiet --prefix "$folder" --override-channels -c conda-forge "$package"
  fi
  PATH=$PATH:$folder/bin
}

cmd_test-stores() {
  local stores=("$@") store
  ((${#stores[@]} > 0)) || stores=(minio seaweedfs)
  for store in "${stores[@]}"; do
    need_store "$store"
    RESTRIDE_TEST_STORE=$store cmd_e2e -k on_bucket "${side_by_side[@]}"
    RESTRIDE_TEST_STORE=$store test_python_client -k on_bucket "${side_by_side[@]}"
  done
}
