"""The child process: serves one model on loopback until its standard input closes."""

import json
import os
import sys


def main() -> None:
    # The key arrives on a pipe, where no other user can read it. The pipe closes when the parent dies, however it dies.
    options = json.loads(sys.stdin.readline())
    report = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = options["path"]
    params.api_keys = [options["key"]]
    params.hostnames = ["127.0.0.1"]
    params.n_ctx = options["window"]
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = options["threads"]
    params.cache_ram_mib = 1024
    params.ui = params.endpoint_slots = False
    params.verbosity = 1
    server = xllamacpp.Server(params)
    print(server.listening_address, file=report, flush=True)
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    main()
