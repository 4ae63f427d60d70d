"""Serves ClickHouse's HTTP and native protocols on loopback from the engine in node_modules.

Usage: clickhouse_server.py FOLDER HTTP_PORT TCP_PORT [CONFIG]
It stops by itself after an hour.
"""

import ctypes
import sys
from pathlib import Path

folder, http_port, tcp_port, *config = sys.argv[1:]
packages = Path(__file__).resolve().parents[2] / "node_modules" / "@chdb"
engine = ctypes.CDLL(str(next(packages.glob("lib-*/**/libchdb.so"))))

arguments = [
    "clickhouse",
    "--multiquery",
    f"--path={folder}",
    f"--http_port={http_port}",
    f"--tcp_port={tcp_port}",
    "--listen_host=127.0.0.1",
    f"--config-file={config[0] if config else Path(__file__).with_name('clickhouse.xml')}",
    "--query=SYSTEM START LISTEN HTTP; SYSTEM START LISTEN TCP; "
    "SELECT sum(sleepEachRow(1)) FROM numbers(3600) SETTINGS max_block_size = 1",
]
argv = (ctypes.c_char_p * len(arguments))(*(argument.encode() for argument in arguments))
engine.chdb_query_cmdline.restype = ctypes.c_void_p
engine.chdb_result_error.restype = ctypes.c_char_p
error = engine.chdb_result_error(ctypes.c_void_p(engine.chdb_query_cmdline(len(arguments), argv)))
sys.exit(error and error.decode())
