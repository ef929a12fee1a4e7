"""Jobs forked from one warm process, since importing takes longer than most of them work.

A rule's command runs this file as a script, which hands its arguments and its streams to that
process. Where there is none, as on a cluster's node, the script runs the job itself.
"""

import marshal
import os
import signal
import socket
import sys

ADDRESS = "FAIRBANDIT_WARM"  # Names the process's socket, in a folder that only this user can open.


def start(environment: dict[str, str], modules: list[str]) -> None:
    """Start the process, with `modules` loaded. It ends with this one, even if that is killed."""
    import atexit
    import subprocess
    import tempfile

    # Off Linux a fork can crash, and a socket's path has a limit.
    if sys.platform != "linux" or len(tempfile.gettempdirb()) > 80:
        return
    address = f"{tempfile.mkdtemp()}/jobs"
    with socket.create_server(address, family=socket.AF_UNIX) as listener:
        code = f"from {__name__} import serve; serve({listener.fileno()}, {modules})"
        # It inherits this mask, so that Ctrl-C never meets it, even while it is still starting.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        server = subprocess.Popen(
            [sys.executable, "-P", "-c", code],
            stdin=subprocess.PIPE,
            pass_fds=[listener.fileno()],
            env=os.environ | environment,
        )
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    os.environ[ADDRESS] = address
    atexit.register(server.communicate)


def serve(descriptor: int, modules: list[str]) -> None:
    """Fork a job for each script that connects to the socket, until the run ends."""
    import gc
    import select
    import shutil

    gc.disable()  # Imports make many objects and little garbage.
    from fairbandit.runner import job

    job.prepare(modules)
    listener, children = socket.socket(fileno=descriptor), list[int]()
    while sys.stdin not in select.select([sys.stdin, listener], [], [])[0]:
        with listener.accept()[0] as caller:
            step, streams, *_ = socket.recv_fds(caller, 64, 2)
            if not streams:  # The script was stopped before it could ask.
                continue
            job.preload(step.decode().strip())
            gc.freeze()
            if not (child := os.fork()):
                gc.set_threshold(100_000)
                gc.enable()
                _work(caller, streams)
        children = [pid for pid in (*children, child) if not os.waitpid(pid, os.WNOHANG)[0]]
        for stream in streams:
            os.close(stream)
    shutil.rmtree(listener.getsockname().removesuffix("jobs"), ignore_errors=True)
    for child in children:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
    os._exit(0)


def _work(caller: socket.socket, streams: list[int]) -> None:
    import fcntl
    import select
    import traceback

    from fairbandit.runner import job

    status = 1
    try:
        for number, stream in enumerate(streams, 1):
            os.dup2(stream, number)
        folder, words = marshal.load(caller.makefile("rb"))
        os.chdir(folder)
        # If the script is stopped, its socket closes, and the signal that this sends ends the job.
        fcntl.fcntl(caller, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(caller, fcntl.F_SETFL, os.O_ASYNC)
        if not select.select([caller], [], [], 0)[0]:  # Unless it has closed already.
            status = job.main(*words)
    except (EOFError, ConnectionError):  # It was stopped while it asked.
        pass
    except BaseException:
        traceback.print_exc()
    try:
        sys.stdout.flush()
        caller.send(bytes([status]))
    finally:
        os._exit(status)


def _ask(words: list[str]) -> int:
    caller = socket.socket(socket.AF_UNIX)
    if caller.connect_ex(os.environ.get(ADDRESS, "/")):
        os.execv(sys.executable, [sys.executable, "-P", "-m", "fairbandit.runner.job", *words])
    try:
        socket.send_fds(caller, [words[0].ljust(64).encode()], [1, 2])
        caller.sendall(marshal.dumps((os.getcwd(), words)))  # noqa: PTH109, as pathlib is slow.
        return (caller.recv(1) or b"\1")[0]
    except ConnectionError:  # The run was killed, and the warm process has ended with it.
        return 1


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends it without a traceback.
    sys.exit(_ask(sys.argv[1:]))
