"""A real nginx, with docker/nginx.conf moved to loopback."""

import contextlib
import grp
import pwd
import re

from tests.deploy.tools import DOCKER, daemon, free_port


def replace(text, old, new):
    assert old in text
    return text.replace(old, new)


@contextlib.contextmanager
def proxy(directory, addresses, program="nginx", dns=None, silence="10m"):
    """Yields the address of a proxy for the replicas at `addresses`, which share a port.

    Debian 12's nginx cannot follow DNS, so without a `dns` server the replicas are listed.
    """
    port = free_port()
    config = (DOCKER / "nginx.conf").read_text()
    config = replace(config, "/tmp/", f"{directory}/")
    config = replace(config, "listen 50051", f"listen 127.0.0.1:{port}")
    config = replace(config, "_timeout 10m", f"_timeout {silence}")
    if dns:
        config = replace(config, "127.0.0.11", dns)
        config = replace(config, "restride:50051", f"restride:{addresses[0].split(':')[1]}")
    else:
        line = re.search(r"server restride:50051(.*) resolve;", config)
        config = replace(config, line[0], "".join(f"server {at}{line[1]};" for at in addresses))
        config = replace(config, "resolver 127.0.0.11", "#")
    file = directory / "nginx.conf"
    file.write_text(config)
    # For workers started by root. The default group differs between builds, and may not exist.
    settings = f"daemon off; user nobody {grp.getgrgid(pwd.getpwnam('nobody').pw_gid).gr_name};"
    with daemon(program, "-e", "stderr", "-c", file, "-g", settings, port=port):
        yield f"127.0.0.1:{port}"
