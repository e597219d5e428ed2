# shellcheck shell=bash disable=SC2154 # tools/setup.sh sets $python
# Timing the stages of ./dev, and running them side by side.

# stage NAME COMMAND... runs the command, and says how long it took.
stage() {
  local start=$SECONDS
  "${@:2}"
  echo "dev: $1 took $((SECONDS - start)) s"
}

# in_background COMMAND... runs one job at a time on the CPU that others leave, and `finish_background`
# shows its output and has its status. The job must not call apt, which runs only once at a time.
in_background() {
  background_log=$(mktemp)
  set -m # a process group of its own, so that all of it can be stopped
  (
    renice --priority 19 "$BASHPID" >/dev/null
    "$@"
  ) </dev/null &>"$background_log" &
  background_job=$!
  set +m
  trap 'kill -- "-$background_job" 2>/dev/null || true; rm "$background_log"' EXIT
}

finish_background() {
  local status=0
  wait "$background_job" || status=$?
  trap - EXIT
  cat "$background_log"
  rm "$background_log"
  return "$status"
}

# Options for pytest. Many tests wait for a timeout, so there are more workers than cores. Stealing
# keeps neighbours together, which share their fixtures.
side_by_side=(--numprocesses "$((2 * $(nproc)))" --maxprocesses 12 --dist worksteal)

# run_pytest FOLDER [ARGS] runs a whole suite side by side, or what ARGS choose in turn.
run_pytest() {
  local folder=$1
  shift
  (($# > 0)) || set -- "${side_by_side[@]}"
  "$python" -m pytest --override-ini "testpaths=$folder" "$@"
}
