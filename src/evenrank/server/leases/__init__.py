"""How a capacity holds across processes: none shows an item before its store knows.

Replicas lease showings from Redis. `book.py` has what one holds and decides what it asks for,
`in_redis.py` is the protocol, and `keeper.py` the thread between them. A server with a file needs
no leases, and writes each showing ahead: see `write_ahead.py`.
"""
