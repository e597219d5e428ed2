"""Which addresses every client takes for local. No test connects to these."""

LOCAL = [
    "unix:/absent/socket",
    "localhost:1",
    "LocalHost.:1",
    "tensors.localhost:1",
    "dns:///localhost:1",
    "127.0.0.1:1",
    "127.254.3.4:1",
    "[::1]:1",
    "[0:0:0:0:0:0:0:1]:1",
    "[::ffff:127.0.0.1]:1",
    "localhost:1, 127.0.0.2:1, unix:/absent/socket",
]

# Where there are several, the last is the one.
NOT_LOCAL = [
    "tensors.invalid:1",
    "dns:///tensors.invalid:1",
    "dns://127.0.0.1/tensors.invalid:1",
    "localhost.invalid:1",
    "127.0.0.1.invalid:1",
    "notlocalhost:1",
    "unix.invalid:1",
    "127.0.0.256:1",
    "0127.0.0.1:1",  # in octal, 87
    "0.0.0.0:1",
    "192.0.2.1:1",
    "[2001:db8::1]:1",
    "[::ffff:192.0.2.1]:1",
    "localhost:1,tensors.invalid:1",
]
