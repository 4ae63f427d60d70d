"""Serves ClickHouse's HTTP and native protocols on loopback from the engine in node_modules.

Usage: clickhouse_server.py FOLDER HTTP_PORT TCP_PORT CONFIG
It stops by itself after an hour. Other nodes reach it at 127.0.0.2:TCP_PORT.
"""

import ctypes
import socket
import sys
from contextlib import suppress
from pathlib import Path
from threading import Thread

folder, http_port, tcp_port, config = sys.argv[1:]
packages = Path(__file__).resolve().parents[3] / "node_modules" / "@chdb"
engine = ctypes.CDLL(str(next(packages.glob("lib-*/**/libchdb.so"))))


def pump(source: socket.socket, target: socket.socket) -> None:
    """Reads to the end even if the target has gone, and then ends the target's input in good order."""
    with suppress(OSError):
        while chunk := source.recv(1 << 18):
            with suppress(OSError):
                target.sendall(chunk)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)


def link(peer: socket.socket) -> None:
    with suppress(OSError), peer, socket.create_connection(("127.0.0.1", int(tcp_port))) as own:
        for end in (peer, own):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        answers = Thread(target=pump, args=(own, peer), daemon=True)
        answers.start()
        pump(peer, own)
        answers.join()


def relay(listener: socket.socket) -> None:
    """The engine runs as `clickhouse local`, which aborts when a native connection is reset. This keeps resets away."""
    while True:
        Thread(target=link, args=(listener.accept()[0],), daemon=True).start()


Thread(target=relay, args=(socket.create_server(("127.0.0.2", int(tcp_port))),), daemon=True).start()

arguments = [
    "clickhouse",
    "--multiquery",
    f"--path={folder}",
    f"--http_port={http_port}",
    f"--tcp_port={tcp_port}",
    "--listen_host=127.0.0.1",
    f"--config-file={config}",
    "--query=SYSTEM START LISTEN HTTP; SYSTEM START LISTEN TCP; "
    "SELECT sum(sleepEachRow(1)) FROM numbers(3600) SETTINGS max_block_size = 1",
]
argv = (ctypes.c_char_p * len(arguments))(*(argument.encode() for argument in arguments))
engine.chdb_query_cmdline.restype = ctypes.c_void_p
engine.chdb_result_error.restype = ctypes.c_char_p
error = engine.chdb_result_error(ctypes.c_void_p(engine.chdb_query_cmdline(len(arguments), argv)))
sys.exit(error and error.decode())
