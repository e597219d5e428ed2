# shellcheck shell=bash
# The kernel library on 64-bit Arm, under emulation.

# need_arm_root FOLDER unpacks Debian's libraries for Arm there. apt gets lists and a state of its
# own, so the system learns nothing of the other architecture.
need_arm_root() {
  [[ -d $1 ]] && return
  local work=$1.part package
  local libraries=(libabsl-dev libgmock-dev libgtest-dev libhwy-dev nlohmann-json3-dev)
  local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
    -o Dir::State="$work" -o Dir::State::status="$work/status" -o Dir::Cache="$work"
    -o APT::Sandbox::User="$(id -un)" -o Debug::NoLocking=true)
  echo "dev: unpacking into $1: ${libraries[*]}"
  rm -rf "$work"
  mkdir -p "$work"/{lists/partial,archives/partial,root/usr/lib}
  touch "$work/status"
  # Without the system's hooks, which are meant for its own lists.
  echo '#clear APT::Update;' >"$work/apt.conf"
  "${apt[@]}" --config-file "$work/apt.conf" update
  "${apt[@]}" install --yes --download-only --no-install-recommends "${libraries[@]}"
  ln -s usr/lib "$work/root/lib"
  for package in "$work"/archives/*.deb; do
    dpkg-deb --fsys-tarfile "$package" | tar --extract --keep-directory-symlink --directory "$work/root"
  done
  mv "$work/root" "$1"
  rm -rf "$work"
}

cmd_test-arm() {
  local directory=$PWD/build/arm passed
  need_apt g++-aarch64-linux-gnu qemu-user
  need_arm_root "$directory/root"
  build_in "$directory" "lib_test pixels_test" --toolchain "$PWD/cmake/aarch64.cmake" \
    -DARM_ROOT="$directory/root" -DRESTRIDE_BUILD_SERVICE=OFF -DRESTRIDE_CODECS=OFF
  ctest --test-dir "$directory" --parallel "$(nproc)" --output-on-failure --no-tests=error \
    --label-regex 'lib_test|pixels_test' --output-log "$directory/tests.log" "$@"
  # Highway falls back to plain C++ in silence, and then every test would pass too.
  if ! passed=$(grep -cE '/NEON\b.* Passed' "$directory/tests.log"); then
    echo "dev: no test ran on NEON; see $directory/tests.log" >&2
    return 1
  fi
  echo "dev: $passed of these tests ran on NEON"
}
