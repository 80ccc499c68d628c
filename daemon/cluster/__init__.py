"""Workers that share one stream on NATS JetStream.

    input stream -> any worker's router -> the owner's log -> its engine -> output streams

Whichever worker is free reads the next input messages and sends each worker a *part*: the events of its keys. A
worker's log holds those parts and all else that can change its state, so the log gives the same state on any machine.

A worker is an ordinary `Stream` whose journal is a `ClusterJournal`. `joining.join` puts one together.
"""
