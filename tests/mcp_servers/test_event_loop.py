"""Connecting to a server leaves the event loop free for other runs. Work is counted here, not timed."""

import collections
import subprocess
import sys
import textwrap

import trio

from tests.mcp_servers.helping import HERE


def test_the_first_connection_imports_no_library_on_the_loop(plain):
    program = f"""
        import sys, threading, trio, actors.mcp

        class Spy:
            def find_spec(self, name, *_):
                on_the_loop = threading.current_thread() is threading.main_thread()
                if on_the_loop and name.partition(".")[0] not in sys.stdlib_module_names:
                    print(name)

        async def main():
            server = actors.mcp.stdio(sys.executable, {str(HERE / "plain_server.py")!r}, {str(plain.log)!r})
            sys.meta_path.insert(0, Spy())
            with trio.CancelScope() as scope:
                await server.serve(lambda tools: scope.cancel())
            print("connected")

        trio.run(main)
    """
    ended = subprocess.run([sys.executable, "-c", textwrap.dedent(program)], capture_output=True, text=True)
    assert ended.stdout.split() == ["connected"], ended.stderr


async def test_thousands_of_tools_are_read_off_the_loop(plain):
    async def connect(toolset):
        offered, calls = [], collections.Counter()

        def offer(tools):
            offered.extend(tools or ())
            scope.cancel()

        def count(frame, event, arg):
            # How often the loop itself turns depends on the machine.
            calls[frame.f_globals["__name__"].partition(".")[0] in ("actors", "mcp", "pydantic")] += 1

        sys.setprofile(count)  # This sees only the thread of the loop.
        try:
            with trio.CancelScope() as scope:
                await toolset.serve(offer)
        finally:
            sys.setprofile(None)
        return len(offered), calls[True]

    await connect(plain())
    (_, for_few), (many, for_many) = await connect(plain()), await connect(plain("many"))
    assert many == 3000 and for_many < for_few + many
