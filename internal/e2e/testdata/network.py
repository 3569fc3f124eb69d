"""network.py serve|call ADDRESS: the caller sends 4 MiB and gets 8, from the server and again over loopback."""

import socket
import sys
import threading

PORT = 7000


def drain(connection: socket.socket) -> None:
    while connection.recv(1 << 16):
        pass


def serve(listener: socket.socket) -> None:
    with listener.accept()[0] as connection:
        drain(connection)
        connection.sendall(bytes(8 << 20))


def call(address: str) -> None:
    with socket.create_connection((address, PORT)) as connection:
        connection.sendall(bytes(4 << 20))
        connection.shutdown(socket.SHUT_WR)
        drain(connection)


if sys.argv[1] == "serve":
    listener = socket.create_server((sys.argv[2], PORT))
    print("listening", flush=True)
    serve(listener)
else:
    call(sys.argv[2])
    threading.Thread(target=serve, args=[socket.create_server(("127.0.0.1", PORT))]).start()
    call("127.0.0.1")
