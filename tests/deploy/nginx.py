"""A real nginx, with docker/nginx.conf moved to loopback."""

import contextlib
import grp
import pwd
import re
import socketserver
import struct
import threading
from ipaddress import IPv4Address

from tests.deploy.tools import DOCKER, daemon, free_port


def replace(text, old, new):
    assert old in text
    return text.replace(old, new)


@contextlib.contextmanager
def proxy(directory, addresses, program="nginx", dns=None):
    """Yields the address of a proxy for the replicas at `addresses`, which share a port.

    Debian 12's nginx cannot follow DNS, so without a `dns` server the replicas are listed.
    """
    port = free_port()
    config = (DOCKER / "nginx.conf").read_text()
    config = replace(config, "/tmp/", f"{directory}/")
    config = replace(config, "listen 50051", f"listen 127.0.0.1:{port}")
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


@contextlib.contextmanager
def name_server(hosts):
    """Stands in for Docker's DNS: every name has the addresses that are in `hosts` by then."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            query, connection = self.request
            records = [
                # The question's name, type A, class IN, one second to live, and four bytes.
                struct.pack("!HHHIH", 0xC00C, 1, 1, 1, 4) + IPv4Address(host).packed
                for host in hosts
            ]
            header = query[:2] + struct.pack("!5H", 0x8180, 1, len(records), 0, 0)
            connection.sendto(header + query[12:] + b"".join(records), self.client_address)

    with socketserver.UDPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()
