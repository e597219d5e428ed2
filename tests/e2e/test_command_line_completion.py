"""The Tab key, in real shells on a terminal."""

import os
import pty
import re
import select
import subprocess

import pytest

from tests.support.processes import cli, environment, wait_until

SHELLS = {
    "bash": (["--norc", "-i"], "source <(restride completion bash)"),
    "zsh": (
        ["-fi"],
        "bindkey -e; autoload compinit; compinit -uD; source <(restride completion zsh)",
    ),
    "fish": (["--no-config", "--private", "-i"], "restride completion fish | source"),
}
COMPLETED = {
    "sli": "slice",
    "help infer": "help infer-format",
    "completion ba": "completion bash",
    "--serv": "--server",
    "--server localhost:1 hea": "--server localhost:1 health",
    "--header show tra": "--header show transform",
    "ls --ten": "ls --tensors",
    "transform x.npy --slice '0, 1' --transp": "transform x.npy --slice 0, 1 --transpose",
    "show x.npy --cast bf": "show x.npy --cast bfloat16",
    "show x.npy --reduce nanst": "show x.npy --reduce nanstd",
    "show x.npy --mode=unch": "show x.npy --mode=unchanged",
    "slice x.npy --output-format safe": "slice x.npy --output-format safetensors",
    "prev": "preview",
    "transform x.jpg --rec\ttwo": "transform x.jpg --recipe two words.npy",
    "show two": "show two words.npy",
    "slice x.npy -o two": "slice x.npy -o two words.npy",
    "slice x.npy --output=two": "slice x.npy --output=two words.npy",
}


@pytest.mark.parametrize("shell", SHELLS)
def test_the_tab_key(tmp_path, shell):
    flags, setup = SHELLS[shell]
    (tmp_path / "two words.npy").touch()
    outside, terminal = pty.openpty()
    result = tmp_path / "result"

    def enter(keys):
        """Runs the line with echo before it, and gives the words that the shell then had."""

        def finished():
            while select.select([outside], [], [], 0)[0]:
                if b"\x1b[0c" in os.read(outside, 1 << 16):  # fish asks what terminal this is
                    os.write(outside, b"\x1b[?1;2c")
            return result.exists() and (text := result.read_text()).endswith("\n") and text

        os.write(outside, f"{keys} >result\x01echo \n".encode())
        line = wait_until(finished)
        result.unlink()
        return line.strip()

    env = environment(HOME=str(tmp_path), TERM="vt100", INPUTRC="/dev/null")
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], terminal)
    with subprocess.Popen(
        ["setsid", "--ctty", shell, *flags], **streams, env=env, cwd=tmp_path
    ) as process:
        try:
            assert enter(f"; {setup}; echo ready") == "ready"
            assert {typed: enter(f"restride {typed}\t") for typed in COMPLETED} == {
                typed: f"restride {line}" for typed, line in COMPLETED.items()
            }
        finally:
            process.kill()
            os.close(outside)
            os.close(terminal)


def test_every_flag_in_the_help_is_offered():
    for name in cli("__complete", "").stdout.split():
        listed = re.findall(r"^  (-\S+)", cli("help", name).stdout, re.M)
        flags = {flag for names in listed for flag in names.split(",") if flag.startswith("--")}
        assert set(cli("__complete", name, "-").stdout.split()) == flags
        assert "--help" in flags
