"""These consumers are the daemon's peers on a bus: `python -m benchmarks.consumer PORT idle|loads|echo COUNT`.

Prints a line when it has subscribed, and its CPU seconds for COUNT messages when it has had them.
"""

import asyncio
import json
import socket
import sys
import time

import aiomqtt


async def consume(port: int, work: str, count: int) -> None:
    no_delay = [(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)]
    async with aiomqtt.Client("127.0.0.1", port, socket_options=no_delay) as client:
        await client.subscribe("offbeat/in/#", qos=1)
        print("ready", flush=True)
        start = time.process_time()
        async for message in client.messages:
            if work == "loads":
                for line in message.payload.splitlines():
                    json.loads(line)
            elif work == "echo":
                await client.publish("offbeat/out/default/alerts", message.payload, qos=1)
            if not (count := count - 1):
                break
        print(time.process_time() - start, flush=True)


if __name__ == "__main__":
    asyncio.run(consume(int(sys.argv[1]), sys.argv[2], int(sys.argv[3])))
