"""Run the command in a process forked from one that has loaded the libraries, which saves seconds."""

import io
import os
import sys

from tests.federation import PROCESSES, until


def _main(arguments, output, prepare):
    for stream in (1, 2):
        os.dup2(output.fileno(), stream)
    sys.stdout, sys.stderr = (os.fdopen(stream, "w", 1, closefd=False) for stream in (1, 2))
    if prepare:
        prepare()
    from kinscore_cli.main import main

    sys.argv = ["kinscore", *arguments]
    main()


def sit_down(folder, typed="", stdout=None):
    """For `prepare`: work in a folder, with this on stdin, and stdout apart in a file if one is named."""
    os.chdir(folder)
    sys.stdin = io.StringIO(typed)
    if stdout:
        os.dup2(os.open(stdout, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 1)


class Command:
    """`prepare` is a picklable function that runs in its process first."""

    def __init__(self, *arguments, prepare=None):
        # A pipe, which takes output even where the command's disk is made to be full.
        self._pipe, theirs = PROCESSES.Pipe(duplex=False)
        self.process = PROCESSES.Process(target=_main, args=([*map(str, arguments)], theirs, prepare))
        self.process.start()
        theirs.close()
        self._said = b""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.join()
        self._pipe.close()

    @property
    def output(self):
        """Both streams, so far."""
        self._read()
        return self._said.decode(errors="replace")

    def finish(self):
        def has_ended():
            self._read()
            return not self.process.is_alive()

        until(has_ended, 120)
        assert "Traceback" not in self.output, self.output
        return self.process.exitcode, self.output

    def _read(self):
        while self._pipe.poll() and (more := os.read(self._pipe.fileno(), 1 << 16)):
            self._said += more


def command(*arguments, prepare=None):
    """Its exit status and its output."""
    with Command(*arguments, prepare=prepare) as running:
        return running.finish()
